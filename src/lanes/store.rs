//! A lane's mailboxes: encoded blocks, reserved in the memory pool or else spilled.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::buffer::Buffer;
use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;

use super::block::damaged;
use super::mailbox::Address;
use super::spill::{Extents, SpillSpace};

/// What a resident block costs beyond its bytes.
const BLOCK_OVERHEAD: usize = 128;
const MAX_BUNDLE_BYTES: usize = 1 << 20;
/// In a bundle, each block follows its length.
const LENGTH_BYTES: usize = size_of::<u64>();

#[derive(Default)]
struct Bag {
    resident: Vec<Buffer>,
    resident_bytes: usize,
    /// Small blocks spill together, so that neither reads nor bookkeeping grow with their number.
    bundles: Vec<Extents>,
}

pub(super) struct Store {
    bags: BTreeMap<Address, Bag>,
    reservation: MemoryReservation,
    capacity: usize,
    disks: Arc<DiskManager>,
    space: Option<SpillSpace>,
    /// Since it was last reported.
    pub bytes_spilled: u64,
}

fn footprint(block: &Buffer) -> usize {
    block.capacity().max(block.len()) + BLOCK_OVERHEAD
}

impl Store {
    pub fn new(runtime: &RuntimeEnv, capacity: usize) -> Self {
        let reservation =
            MemoryConsumer::new("pknn rows").with_can_spill(true).register(&runtime.memory_pool);
        let disks = runtime.disk_manager.clone();
        Self { bags: BTreeMap::new(), reservation, capacity, disks, space: None, bytes_spilled: 0 }
    }

    pub fn resident_bytes(&self) -> usize {
        self.reservation.size()
    }

    pub fn put(&mut self, address: Address, block: Buffer) -> Result<()> {
        let bytes = footprint(&block);
        if !self.reserve(bytes) {
            self.spill_down_to(self.resident_bytes() / 4 * 3)?;
            if !self.reserve(bytes) {
                return self.spill(address, vec![block]);
            }
        }
        let bag = self.bags.entry(address).or_default();
        bag.resident.push(block);
        bag.resident_bytes += bytes;
        Ok(())
    }

    fn reserve(&self, bytes: usize) -> bool {
        self.resident_bytes() + bytes <= self.capacity && self.reservation.try_grow(bytes).is_ok()
    }

    /// Spills the fullest mailboxes first, which makes the longest writes.
    pub fn spill_down_to(&mut self, bytes: usize) -> Result<()> {
        let bags = self.bags.iter().filter(|(_, bag)| bag.resident_bytes > 0);
        let mut fullest: Vec<_> =
            bags.map(|(&address, bag)| (bag.resident_bytes, address)).collect();
        fullest.sort_unstable();
        while self.resident_bytes() > bytes
            && let Some((_, address)) = fullest.pop()
        {
            let bag = self.bags.entry(address).or_default();
            let mut blocks = Vec::new();
            // A huge mailbox gives up only what is asked; a small one goes whole, in one bundle.
            while (self.reservation.size() > bytes || bag.resident_bytes < MAX_BUNDLE_BYTES)
                && let Some(block) = bag.resident.pop()
            {
                bag.resident_bytes -= footprint(&block);
                self.reservation.shrink(footprint(&block));
                blocks.push(block);
            }
            self.spill(address, blocks)?;
        }
        Ok(())
    }

    fn spill(&mut self, address: Address, blocks: Vec<Buffer>) -> Result<()> {
        let space = match &mut self.space {
            Some(space) => space,
            none => none.insert(SpillSpace::create(&self.disks)?),
        };
        let bundle_bytes = MAX_BUNDLE_BYTES.min(self.capacity / 16);
        let (mut extents, mut bundled) = (Extents::new(), 0);
        let mut blocks = blocks.into_iter().peekable();
        while let Some(block) = blocks.next() {
            space.write(&(block.len() as u64).to_le_bytes(), &mut extents)?;
            space.write(&block, &mut extents)?;
            bundled += block.len();
            self.bytes_spilled += block.len() as u64;
            if blocks.peek().is_none_or(|next| bundled + next.len() > bundle_bytes) {
                self.bags.entry(address).or_default().bundles.push(std::mem::take(&mut extents));
                bundled = 0;
            }
        }
        Ok(())
    }

    /// Removes a few blocks; none if the mailbox is empty.
    pub fn take_some(&mut self, address: Address) -> Result<Vec<Buffer>> {
        let Some(bag) = self.bags.get_mut(&address) else { return Ok(Vec::new()) };
        if let Some(block) = bag.resident.pop() {
            bag.resident_bytes -= footprint(&block);
            self.reservation.shrink(footprint(&block));
            return Ok(vec![block]);
        }
        let (Some(extents), Some(space)) = (bag.bundles.pop(), &mut self.space) else {
            self.bags.remove(&address);
            return Ok(Vec::new());
        };
        let bundle = space.read(&extents)?;
        space.release(extents);
        unbundle(bundle)
    }

    /// Calls `visit` with every block, and removes none.
    pub fn visit(
        &mut self,
        address: Address,
        mut visit: impl FnMut(Buffer) -> Result<()>,
    ) -> Result<()> {
        let Some(bag) = self.bags.get(&address) else { return Ok(()) };
        bag.resident.iter().cloned().try_for_each(&mut visit)?;
        if let Some(space) = &mut self.space {
            for extents in &bag.bundles {
                unbundle(space.read(extents)?)?.into_iter().try_for_each(&mut visit)?;
            }
        }
        Ok(())
    }

    pub fn discard(&mut self, address: Address) {
        let bag = self.bags.remove(&address).unwrap_or_default();
        self.reservation.shrink(bag.resident_bytes);
        if let Some(space) = &mut self.space {
            space.release(bag.bundles.concat());
        }
    }

    /// The parts of `address`'s topic and cell that have been written to.
    pub fn parts(&self, address: Address) -> Vec<u32> {
        let bags =
            self.bags.range(Address { part: 0, ..address }..=Address { part: u32::MAX, ..address });
        bags.map(|(address, _)| address.part).collect()
    }
}

fn unbundle(bundle: Vec<u8>) -> Result<Vec<Buffer>> {
    let (mut rest, mut blocks) = (Buffer::from_vec(bundle), Vec::new());
    while let Some((length, tail)) = rest.split_first_chunk::<LENGTH_BYTES>() {
        let length = u64::from_le_bytes(*length) as usize;
        if length > tail.len() {
            return Err(damaged());
        }
        blocks.push(rest.slice_with_length(LENGTH_BYTES, length));
        rest = rest.slice(LENGTH_BYTES + length);
    }
    Ok(blocks)
}
