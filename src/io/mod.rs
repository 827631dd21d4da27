//! Listing, reading and writing files.

#[cfg(feature = "cloud")]
mod connector;
mod endings;
mod non_finite;
#[cfg(feature = "cli")]
mod plot;
mod random_points;
pub(crate) mod read;
#[cfg(feature = "cloud")]
mod stores;
mod table_metadata;
pub(crate) mod write;

pub use non_finite::NonFiniteAsText;
#[cfg(feature = "cli")]
pub use plot::plot;
pub(crate) use random_points::{RandomPoints, RandomPointsExec};
#[cfg(feature = "cloud")]
pub use stores::CloudStores;
