//! Places blocks of rows so that every part holds the same distribution, measured by J, the sum
//! of the symmetric Kullback-Leibler divergences between all ordered pairs of parts
//! (Obradovic and Obradovic).

mod assigner;
mod balancer;
mod blocks;
mod counts;
mod grid;
mod loads;
mod packing;
mod pieces;
pub mod quantiles;
mod search;
mod shares;

pub use assigner::{Assigner, Assignment, Overflow, Splits};
pub use balancer::{Balancer, Method};
pub use blocks::Survey;
pub use counts::Counts;
pub use grid::{Grid, MAX_BINS, MAX_COUNTS, MAX_JOINT_FEATURES, MAX_PARTS, bins_of};
pub use packing::Bins;
pub use pieces::Pieces;
pub use shares::Shares;
