//! Iterative clustering. A [`Fit`] asks for one [`Pass`] over the rows after another, and gets back
//! only their [`Sums`].
//!
//! Whatever a result depends on is added in a fixed order, without fused multiply-add, so that it
//! has the same bits on every processor.

mod dirichlet;
mod fit;
mod fuzzy;
mod labeler;
mod lda;
mod lloyd;
mod math;
mod model;
mod nearest;
mod pass;
mod seeding;
mod sparse;
mod sums;
mod tile;

pub use dirichlet::{Covariance, FIRST_MIXTURE_WIDTH, MAX_MIXTURE_WIDTH};
pub use fit::{Fit, Settings, Task};
pub use labeler::{Labeler, Labelled};
pub use model::{Fitted, Method, Model, unit_vectors};
pub use pass::{Chunk, Pass};
pub use sums::{SumTree, Sums};
