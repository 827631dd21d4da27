//! `lof`, `dbscan` and `dedup`: further rounds on the partitions that a search has filled.
//!
//! All work on *locations*, so that many equal rows cost as much as one.

pub(super) mod dbscan;
pub(super) mod dedup;
pub(super) mod lof;
