//! `lof`, `dbscan`, `dedup` and the hierarchies: further rounds on the partitions that a search has filled.
//!
//! All work on *locations*, so that many equal rows cost as much as one.

pub(super) mod dbscan;
pub(super) mod dedup;
pub(super) mod hierarchy;
pub(super) mod lof;
mod names;
mod numbers;
