//! Randomness as hashes, so that a draw depends on its row and on nothing that ran before.

mod draws;
mod hashes;
mod zipf;

pub use draws::Draws;
pub use hashes::{hash, hash_bytes, hash_row, hash_rows};
pub use zipf::ZipfClusters;
