//! k-means, and the seeding and warm start that it gives the other methods.

mod candidates;
mod lloyd;
mod means;
mod seeding;
mod warm_start;
mod work;

pub(crate) use candidates::{Candidates, Draw};
pub(crate) use lloyd::Lloyd;
pub(crate) use means::move_centers;
pub(crate) use seeding::Seeding;
pub(crate) use warm_start::{WarmStart, WarmWork};
pub(crate) use work::KMeansWork;
