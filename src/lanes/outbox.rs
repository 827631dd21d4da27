//! Packs the blocks bound for one lane into one message, since each message crosses several threads.

use std::collections::BTreeMap;

use arrow::buffer::Buffer;
use datafusion::error::Result;

use super::LaneId;
use super::block::{damaged, to_bytes};
use super::mailbox::Address;

/// A message is a run of entries: a header of address and length, and then the block.
#[derive(Default)]
pub(super) struct Outbox {
    messages: BTreeMap<LaneId, Vec<u8>>,
    pub bytes: usize,
}

impl Outbox {
    pub fn add(&mut self, to: LaneId, address: Address, block: &[u8]) -> Result<()> {
        let message = self.messages.entry(to).or_default();
        message.extend(to_bytes(&(address, block.len()))?);
        message.extend_from_slice(block);
        self.bytes += block.len();
        Ok(())
    }

    pub fn into_messages(self) -> impl Iterator<Item = (LaneId, Buffer)> {
        self.messages.into_iter().map(|(to, message)| (to, Buffer::from_vec(message)))
    }
}

/// Takes the first entry off a message.
pub(super) fn next_block<'a>(message: &mut &'a [u8]) -> Result<(Address, &'a [u8])> {
    let ((address, length), rest) = postcard::take_from_bytes(message).map_err(|_| damaged())?;
    let (block, rest) = rest.split_at_checked(length).ok_or_else(damaged)?;
    *message = rest;
    Ok((address, block))
}
