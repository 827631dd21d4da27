//! Iterative clustering. A [`Fit`] asks for one [`Pass`] over the rows after another, and gets back
//! only their [`Sums`].
//!
//! Whatever a result depends on is added in a fixed order, without fused multiply-add, so that it
//! has the same bits on every processor.
//!
//! Each line uses only the lines below it.
//!
//! ```text
//! fit  pass  labeler       the driver
//! stages                   the list of methods
//! dirichlet  fuzzy  lda  silhouette
//! k_means
//! protocol                 the traits that a method implements, and their types
//! nearest  sparse
//! arithmetic
//! ```

mod arithmetic;
mod dirichlet;
mod fit;
mod fuzzy;
mod k_means;
mod labeler;
mod lda;
mod nearest;
mod pass;
mod protocol;
mod silhouette;
mod sparse;
mod stages;

pub use dirichlet::{FIRST_MIXTURE_WIDTH, MAX_MIXTURE_WIDTH};
pub use fit::Fit;
pub use labeler::Labeler;
pub use nearest::RowCodes;
pub use pass::Pass;
pub use protocol::{
    Chunk, Covariance, Fitted, Labelled, Method, Model, Settings, SumTree, Sums, Task, unit_vectors,
};
pub use silhouette::{Exemplars, Membership};
