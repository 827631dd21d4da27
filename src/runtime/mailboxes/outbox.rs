//! Packs the blocks bound for one partition into one message, since each message crosses several threads.

use std::collections::BTreeMap;

use arrow::buffer::Buffer;
use datafusion::error::Result;

use super::PartitionId;
use super::address::Address;
use crate::common::{damaged, to_bytes};

/// A message is a run of entries: a header of address and length, and then the block. A checksum
/// follows, since Arrow's reader panics at some damage and passes other.
#[derive(Default)]
pub(crate) struct Outbox {
    messages: BTreeMap<PartitionId, Vec<u8>>,
    pub bytes: usize,
}

impl Outbox {
    pub fn add(&mut self, to: PartitionId, address: Address, block: &[u8]) -> Result<()> {
        let message = self.messages.entry(to).or_default();
        message.extend(to_bytes(&(address, block.len()))?);
        message.extend_from_slice(block);
        self.bytes += block.len();
        Ok(())
    }

    pub fn into_messages(self) -> impl Iterator<Item = (PartitionId, Buffer)> {
        self.messages.into_iter().map(|(to, mut message)| {
            message.extend(crc32fast::hash(&message).to_le_bytes());
            (to, Buffer::from_vec(message))
        })
    }
}

pub(crate) fn blocks_in(message: &[u8]) -> Result<Vec<(Address, &[u8])>> {
    let (mut entries, &checksum) = message.split_last_chunk().ok_or_else(damaged)?;
    if entries.is_empty() || crc32fast::hash(entries) != u32::from_le_bytes(checksum) {
        return Err(damaged());
    }
    let mut blocks = Vec::new();
    while !entries.is_empty() {
        let ((address, length), rest) =
            postcard::take_from_bytes(entries).map_err(|_| damaged())?;
        let block;
        (block, entries) = rest.split_at_checked(length).ok_or_else(damaged)?;
        blocks.push((address, block));
    }
    Ok(blocks)
}
