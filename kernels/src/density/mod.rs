//! The parts of LOF and DBSCAN. Rows have *weights*, since one may stand for many equal ones.

mod count;
mod forest;
mod link;
mod neighborhood;

pub use forest::Forest;
pub use link::{Linking, Members, NO_ELEMENT};
pub use neighborhood::{Neighborhood, density, outlier_factor, reachability, weighted_mean};
