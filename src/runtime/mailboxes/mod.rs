//! What a partition keeps between rounds: queues of blocks, in memory or spilled.

mod address;
mod block;
mod concatenator;
mod fields;
mod outbox;
mod parcel;
mod queue;
mod spill;
mod store;

pub(super) use address::Address;
pub(crate) use address::{Buckets, Mailbox, PartitionId, mailbox};
pub(super) use block::encode;
pub(crate) use block::{Block, Columns, concat_blocks};
pub(super) use concatenator::Concatenator;
pub(crate) use fields::{Keyed, block};
pub(super) use outbox::{Outbox, blocks_in};
pub(super) use parcel::Parcel;
pub(super) use queue::Cursor;
pub(super) use store::Store;
pub(crate) use store::{BLOCKS, PINNED};
