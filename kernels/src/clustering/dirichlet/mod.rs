//! A Dirichlet-process mixture of Gaussians, by stick-breaking variational EM (Blei and Jordan,
//! 2006). It starts with too many clusters, and merges them while that raises the evidence bound
//! (Hughes and Sudderth, 2013).

mod balls;
mod clusters;
mod component;
mod gaussians;
mod merges;
mod mixture;
mod prior;
mod redundancy;
mod spread;
mod units;

pub(crate) use balls::Ball;
pub(crate) use clusters::Cluster;
pub(crate) use mixture::{Dirichlet, first_width, wider_start};
pub use mixture::{FIRST_MIXTURE_WIDTH, MAX_MIXTURE_WIDTH};
pub(crate) use units::{Differences, Gauging, Units};
