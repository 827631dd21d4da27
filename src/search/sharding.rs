//! The plan of an [`approximate`](super::approximate) search.

use std::sync::Arc;

use pknn_kernels::approximate::overlap::Centers;
use serde::{Deserialize, Serialize};

use crate::runtime::Buckets;

/// Which rows meet. It settles the result.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Overlap {
    pub(super) centers: Arc<Centers>,
    /// How many labels each row has.
    pub(super) copies: usize,
    /// Their hashes, rising. Each other group has one label for all its rows.
    pub(super) large_groups: Vec<u64>,
}

/// Where the rows meet, which follows the memory and the workers.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sharding {
    pub(super) overlap: Overlap,
    pub(super) shards: Buckets,
    /// The most of a shard to search at once.
    pub(super) piece_bytes: usize,
    /// See [`NeighborhoodFunction::core_size`](super::NeighborhoodFunction::core_size).
    pub(super) core_size: Option<usize>,
}
