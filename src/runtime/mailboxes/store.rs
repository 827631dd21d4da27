//! A partition's mailboxes: blocks that are reserved in the memory pool, or else spilled.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;

use super::Parcel;
use super::address::Address;
use super::queue::{Cursor, Queue};
use super::spill::SpillSpace;

/// The names of a store's consumers, which ask the pool while the store is locked.
pub(crate) const BLOCKS: &str = "pknn rows";
pub(crate) const PINNED: &str = "pknn resident rows";

/// A full store spills one part in this many.
const SPILLED_AT_ONCE: usize = 8;

/// Something that was built from a mailbox's blocks, and can be built again.
type Derived = Arc<dyn Any + Send + Sync>;

pub(crate) struct Store {
    mailboxes: BTreeMap<Address, Queue>,
    /// Each with its bytes. They are dropped before any block is spilled.
    derived: BTreeMap<Address, (Derived, usize)>,
    reservation: MemoryReservation,
    /// For what a partition holds outside its mailboxes, which cannot spill.
    pinned: MemoryReservation,
    capacity: usize,
    space: SpillSpace,
}

impl Store {
    pub fn new(runtime: &RuntimeEnv, capacity: usize) -> Self {
        let consumer = MemoryConsumer::new(BLOCKS).with_can_spill(true);
        Self {
            mailboxes: BTreeMap::new(),
            derived: BTreeMap::new(),
            reservation: consumer.register(&runtime.memory_pool),
            pinned: MemoryConsumer::new(PINNED).register(&runtime.memory_pool),
            capacity,
            space: SpillSpace::new(runtime.disk_manager.clone()),
        }
    }

    pub fn resident_bytes(&self) -> usize {
        self.reservation.size()
    }

    /// Since this was last asked.
    pub fn take_bytes_spilled(&mut self) -> u64 {
        std::mem::take(&mut self.space.bytes_written)
    }

    pub fn put(&mut self, address: Address, parcel: Parcel) -> Result<()> {
        self.forget_derived(address);
        let bytes = parcel.bytes();
        let mut fits = self.reserve(bytes);
        if !fits {
            self.spill_down_to(self.resident_bytes() - self.resident_bytes() / SPILLED_AT_ONCE)?;
            fits = self.reserve(bytes);
        }
        let queue = self.mailboxes.entry(address).or_default();
        let held = queue.resident_bytes();
        queue.push(parcel, bytes);
        if !fits {
            self.reservation.shrink(held);
            queue.spill(usize::MAX, &mut self.space)?;
        }
        Ok(())
    }

    fn reserve(&self, bytes: usize) -> bool {
        self.resident_bytes() + self.pinned.size() + bytes <= self.capacity
            && self.reservation.try_grow(bytes).is_ok()
    }

    /// Keeps `value` while there is room, and until the mailbox changes.
    pub fn keep_derived(&mut self, address: Address, value: Derived, bytes: usize) {
        self.forget_derived(address);
        if self.reserve(bytes) {
            self.derived.insert(address, (value, bytes));
        }
    }

    pub fn derived(&self, address: Address) -> Option<Derived> {
        self.derived.get(&address).map(|(value, _)| value.clone())
    }

    fn forget_derived(&mut self, address: Address) {
        if let Some((_, bytes)) = self.derived.remove(&address) {
            self.reservation.shrink(bytes);
        }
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
        self.reservation.shrink(std::mem::take(&mut self.derived).values().map(|it| it.1).sum());
        let mut fullest: Vec<_> =
            self.mailboxes.values_mut().filter(|queue| queue.resident_bytes() > 0).collect();
        fullest.sort_unstable_by_key(|queue| queue.resident_bytes());
        while self.reservation.size() > bytes
            && let Some(queue) = fullest.pop()
        {
            let held = queue.resident_bytes();
            queue.spill(self.reservation.size() - bytes, &mut self.space)?;
            self.reservation.shrink(held - queue.resident_bytes());
        }
        Ok(())
    }

    pub fn bytes(&self, address: Address) -> usize {
        self.mailboxes.get(&address).map_or(0, Queue::bytes)
    }

    /// The block at `cursor`, which moves on to the next.
    pub fn read(&mut self, address: Address, cursor: &mut Cursor) -> Result<Option<Parcel>> {
        self.mailboxes.get(&address).map_or(Ok(None), |queue| queue.read(cursor, &mut self.space))
    }

    /// Removes the oldest block.
    pub fn take(&mut self, address: Address) -> Result<Option<Parcel>> {
        self.forget_derived(address);
        let Some(queue) = self.mailboxes.get_mut(&address) else { return Ok(None) };
        let held = queue.resident_bytes();
        let parcel = queue.take(&mut self.space)?;
        self.reservation.shrink(held - queue.resident_bytes());
        if queue.is_empty() {
            self.mailboxes.remove(&address);
        }
        Ok(parcel)
    }

    pub fn discard(&mut self, address: Address) {
        self.forget_derived(address);
        if let Some(queue) = self.mailboxes.remove(&address) {
            self.reservation.shrink(queue.resident_bytes());
            queue.discard(&mut self.space);
        }
    }

    /// The parts of `address`'s topic and cell that hold blocks.
    pub fn parts(&self, address: Address) -> Vec<u32> {
        let parts = Address { part: 0, ..address }..=Address { part: u32::MAX, ..address };
        self.mailboxes.range(parts).map(|(address, _)| address.part).collect()
    }
}
