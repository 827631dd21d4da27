//! What the partitions of a hashed join exchange.

use arrow::buffer::ScalarBuffer;
use pknn_kernels::approximate::Seeking;
use pknn_kernels::approximate::hashing::{Router, Scheme};
use serde::{Deserialize, Serialize};

use crate::rows::{Coordinates, Payload, Rows};
use crate::runtime::{Mailbox, PartitionId, Workspace, block, mailbox};
use crate::search::lists::Edges;

/// Each shard is a part.
pub(super) const STORED: Mailbox<StoredRows> = mailbox!("hashed rows");
pub(super) const ASKED: Mailbox<Questions> = mailbox!("hashed queries");
/// A block for each *batch* of queries, in order, which waits in the partition that read it.
pub(super) const WAITING: Mailbox<Payload> = mailbox!("waiting queries");
/// Each batch is a part. The queries are its rows, and the keys are serials.
pub(super) const ANSWERS: Mailbox<Edges> = mailbox!("answers");

/// What every step of the join knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    pub seeking: Seeking,
    pub scheme: Scheme,
    pub router: Router,
    pub partitions: usize,
    /// The most in a batch.
    pub batch_rows: usize,
    pub workspace: Workspace,
}

impl Layout {
    const POSITION_BITS: u32 = 48;

    pub fn partition_of(&self, shard: usize) -> PartitionId {
        PartitionId(shard % self.partitions)
    }

    /// Tells a row from all others of its input, as its id may not, and says where it waits.
    pub fn serial(&self, partition: PartitionId, batch: usize, row: u32) -> u64 {
        ((partition.0 as u64) << Self::POSITION_BITS)
            + (batch * self.batch_rows) as u64
            + u64::from(row)
    }

    /// The partition, batch and row of a serial.
    pub fn origin(&self, serial: u64) -> (PartitionId, u32, u32) {
        let position = (serial % (1 << Self::POSITION_BITS)) as usize;
        let partition = PartitionId((serial >> Self::POSITION_BITS) as usize);
        (partition, (position / self.batch_rows) as u32, (position % self.batch_rows) as u32)
    }

    /// The most bytes of a shard to search at once: joining its blocks, or narrowing them, doubles it.
    pub fn shard_bytes(workspace: Workspace) -> usize {
        workspace.cell_bytes() / 3 * 4
    }
}

/// Rows of the base, each once.
pub(super) struct StoredRows {
    pub serials: ScalarBuffer<u64>,
    /// How many of `keys` each has: those of its buckets in this shard.
    pub counts: ScalarBuffer<u32>,
    pub keys: ScalarBuffer<u64>,
    pub rows: Rows,
}

block!(StoredRows { serials, counts, keys, rows });

/// Queries of one batch.
pub(super) struct Questions {
    pub serials: ScalarBuffer<u64>,
    /// With bucket routing, the one bucket that each copy is for.
    pub keys: ScalarBuffer<u64>,
    pub coordinates: Coordinates,
}

block!(Questions { serials, keys, coordinates });
