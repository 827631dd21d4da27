//! Approximate neighbours of dense rows, under euclidean or cosine: by [`overlap`], or by
//! [`hashing`]. Both are tuned on the same survey.

pub mod hashing;
mod lengths;
mod narrow;
pub mod overlap;
mod survey;
mod trials;

pub use survey::{Nearby, Sampled, Seeking, Survey};
pub use trials::{Recall, Trials};
