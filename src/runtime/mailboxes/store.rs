//! A partition's mailboxes: encoded blocks, reserved in the memory pool or else spilled.

use std::collections::BTreeMap;

use arrow::buffer::Buffer;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;

use super::address::Address;
use super::queue::{Backing, ByteQueue, PAGE_BYTES, SparePages};
use super::spill::SpillSpace;
use crate::common::damaged;

/// Enough to carry pages from one mailbox to another, a chunk or a cell at a time.
const SPARE_BYTES: usize = 16 << 20;
/// A full store spills one part in this many.
const SPILLED_AT_ONCE: usize = 8;
/// In a mailbox, each block follows its length.
const LENGTH_BYTES: usize = size_of::<u64>();

pub(crate) struct Store {
    mailboxes: BTreeMap<Address, ByteQueue>,
    reservation: MemoryReservation,
    /// For what a partition holds decoded, which cannot spill.
    pinned: MemoryReservation,
    capacity: usize,
    backing: Backing,
}

impl Store {
    pub fn new(runtime: &RuntimeEnv, capacity: usize) -> Self {
        let consumer = MemoryConsumer::new("pknn rows").with_can_spill(true);
        let disks = runtime.disk_manager.clone();
        Self {
            mailboxes: BTreeMap::new(),
            reservation: consumer.register(&runtime.memory_pool),
            pinned: MemoryConsumer::new("pknn resident rows").register(&runtime.memory_pool),
            capacity,
            backing: Backing {
                spare: SparePages::new(SPARE_BYTES.min(capacity / SPILLED_AT_ONCE)),
                space: SpillSpace::new(disks),
            },
        }
    }

    pub fn resident_bytes(&self) -> usize {
        self.reservation.size()
    }

    /// Since this was last asked.
    pub fn take_bytes_spilled(&mut self) -> u64 {
        std::mem::take(&mut self.backing.space.bytes_written)
    }

    pub fn put(&mut self, address: Address, block: &[u8]) -> Result<()> {
        let parts = [&(block.len() as u64).to_le_bytes(), block];
        let most = block.len() + LENGTH_BYTES + PAGE_BYTES;
        let mut fits = self.reserve(most);
        if !fits {
            let excess = self.resident_bytes() / SPILLED_AT_ONCE;
            self.backing.spare.allow(excess);
            self.spill_down_to(self.resident_bytes() - excess)?;
            fits = self.reserve(most);
        }
        let queue = self.mailboxes.entry(address).or_default();
        let held = queue.resident_bytes();
        if fits {
            parts.into_iter().for_each(|part| queue.push(part, &mut self.backing));
            self.reservation.shrink(held + most - queue.resident_bytes());
        } else {
            queue.push_to_disk(&parts, &mut self.backing)?;
            self.reservation.shrink(held);
        }
        Ok(())
    }

    fn reserve(&self, bytes: usize) -> bool {
        self.resident_bytes() + self.pinned.size() + bytes <= self.capacity
            && self.reservation.try_grow(bytes).is_ok()
    }

    /// Takes `bytes` from the mailboxes for good, unless that leaves them under a quarter.
    pub fn pin(&mut self, bytes: usize) -> Result<bool> {
        let left = self.capacity.saturating_sub(self.pinned.size() + bytes);
        if left < self.capacity / 4 {
            return Ok(false);
        }
        if self.resident_bytes() > left {
            self.spill_down_to(left - left / SPILLED_AT_ONCE)?;
        }
        Ok(self.pinned.try_grow(bytes).is_ok())
    }

    /// Spills the fullest mailboxes first, which makes the longest writes.
    pub fn spill_down_to(&mut self, bytes: usize) -> Result<()> {
        let mut fullest: Vec<_> =
            self.mailboxes.values_mut().filter(|queue| queue.resident_bytes() > 0).collect();
        fullest.sort_unstable_by_key(|queue| queue.resident_bytes());
        while self.reservation.size() > bytes
            && let Some(queue) = fullest.pop()
        {
            let held = queue.resident_bytes();
            queue.spill(self.reservation.size() - bytes, &mut self.backing)?;
            self.reservation.shrink(held - queue.resident_bytes());
        }
        Ok(())
    }

    /// In bytes.
    pub fn len(&self, address: Address) -> usize {
        self.mailboxes.get(&address).map_or(0, |queue| queue.len() as usize)
    }

    /// The block at `position`, which moves on to the next.
    pub fn read(&mut self, address: Address, position: &mut u64) -> Result<Option<Buffer>> {
        let Some(queue) = self.mailboxes.get(&address).filter(|queue| *position < queue.len())
        else {
            return Ok(None);
        };
        let length = queue.read(*position, LENGTH_BYTES, &mut self.backing)?;
        let length = u64::from_le_bytes(length.try_into().map_err(|_| damaged())?);
        let block =
            queue.read(*position + LENGTH_BYTES as u64, length as usize, &mut self.backing)?;
        *position += LENGTH_BYTES as u64 + length;
        Ok(Some(Buffer::from_vec(block)))
    }

    /// Removes the oldest block.
    pub fn take(&mut self, address: Address) -> Result<Option<Buffer>> {
        let mut end = 0;
        let block = self.read(address, &mut end)?;
        self.drop_front(address, end);
        Ok(block)
    }

    pub fn discard(&mut self, address: Address) {
        self.drop_front(address, u64::MAX);
    }

    fn drop_front(&mut self, address: Address, bytes: u64) {
        let Some(queue) = self.mailboxes.get_mut(&address) else { return };
        let held = queue.resident_bytes();
        queue.drop_front(bytes, &mut self.backing);
        self.reservation.shrink(held - queue.resident_bytes());
        if queue.len() == 0 {
            self.mailboxes.remove(&address);
        }
    }

    /// The parts of `address`'s topic and cell that hold blocks.
    pub fn parts(&self, address: Address) -> Vec<u32> {
        let parts = Address { part: 0, ..address }..=Address { part: u32::MAX, ..address };
        self.mailboxes.range(parts).map(|(address, _)| address.part).collect()
    }
}
