//! How free memory is shared out, as pure functions of sizes.
//!
//! Of what is free when a query starts, half may hold blocks, which spill, and three tenths are
//! workspace, which cannot. The rest is left to the shuffle and the query's other operators.

use datafusion::common::{Result, human_readable_size, resources_err};
use serde::{Deserialize, Serialize};

use super::Buckets;

/// Keeps the rows of a cell countable in 32 bits.
const MAX_CELL_BYTES: usize = (u32::MAX as usize).saturating_mul(8);
const MAX_BUCKETS: u64 = 16_384;
const STORE_SHARE: f64 = 0.5;
const WORKSPACE_SHARE: f64 = 0.3;
/// With less free memory than this each, fewer partitions make larger cells.
const FREE_BYTES_PER_PARTITION: usize = 32 << 20;

pub(crate) fn partitions_for(threads: usize, free: usize) -> usize {
    threads.min(free / FREE_BYTES_PER_PARTITION).max(1)
}

pub(super) fn store_bytes(free: usize, partitions: usize) -> usize {
    (free as f64 * STORE_SHARE) as usize / partitions
}

/// The free memory that it takes to work on single rows of so many `bytes` in all. No pool counts them, so
/// some fit in the margin above the limit.
pub(super) fn free_for_rows(bytes: usize) -> usize {
    const MARGIN: usize = 32 << 20;
    bytes.saturating_sub(MARGIN).saturating_mul(2)
}

/// The memory in which one partition holds what it is working on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Workspace(pub usize);

impl Workspace {
    /// Below this, framing outweighs rows.
    pub const LEAST: Self = Self(512 << 10);
    /// Has room for chunks and waves of full size.
    pub const ROOMY: Self = Self(64 << 20);
    /// Enough to scan an input.
    pub(super) const FOR_SCANNING: Self = Self(2 << 20);

    pub(super) fn share_of(free: usize, partitions: usize) -> Self {
        Self((free as f64 * WORKSPACE_SHARE) as usize / partitions)
    }

    /// The workspace whose [`cell_bytes`](Self::cell_bytes) is `bytes`.
    pub fn for_cell(bytes: usize) -> Self {
        Self(bytes.saturating_mul(4))
    }

    /// The largest cell: indexing holds about three copies of one.
    pub fn cell_bytes(self) -> usize {
        (self.0 / 4).min(MAX_CELL_BYTES)
    }

    /// The most rows or messages to take in at once, beside a cell.
    pub fn chunk_bytes(self) -> usize {
        self.0 / 8
    }

    /// The most results to compute at once. Two more waves may be on their way out.
    pub fn wave_bytes(self) -> usize {
        self.0 / 16
    }

    /// So many buckets for `bytes` that each fits, and all `partitions` get equally many.
    pub fn buckets_for(self, bytes: u64, partitions: usize) -> Buckets {
        let count = (bytes / self.0 as u64).min(MAX_BUCKETS) as usize + 1;
        Buckets { count: count.next_multiple_of(partitions), partitions }
    }

    /// Fails, saying how much memory `purpose` needs, if this workspace is below `least`.
    pub(super) fn require(self, least: Self, partitions: usize, purpose: &str) -> Result<()> {
        let free_for = |workspace: Self| {
            human_readable_size(((workspace.0 * partitions) as f64 / WORKSPACE_SHARE) as usize)
        };
        if self < least {
            let (needed, free) = (free_for(least), free_for(self));
            return resources_err!(
                "pknn: {purpose} needs {needed} of free memory, but the memory limit leaves {free}. Raise the limit."
            );
        }
        Ok(())
    }
}
