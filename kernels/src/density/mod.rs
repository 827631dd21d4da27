//! The parts of LOF and DBSCAN. Rows have *weights*, since one may stand for many equal ones.

mod count;
mod link;
mod neighborhood;
mod sparse;

pub use link::{FIRST_LINKS, Linking, Members};
pub use neighborhood::{Neighborhood, density, outlier_factor, reachability, weighted_mean};

pub use crate::index::{NO_ELEMENT, UnionFind};
