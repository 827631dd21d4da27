//! `lof` and `dbscan`: further rounds on the partitions that a search has filled.
//!
//! Both work on *locations*, so that many equal rows cost as much as one.

pub(super) mod dbscan;
pub(super) mod lof;
