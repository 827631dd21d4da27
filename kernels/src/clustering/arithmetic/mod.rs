//! What the methods compute with, a vector at a time.

pub(super) mod math;
pub(super) mod tile;
