//! A queue of bytes whose older part may be on disk.
//!
//! The rest is in pages of one size. Blocks of many sizes, freed in another order than they were
//! made, would leave the allocator holding up to twice what is reserved.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::error::Result;

use super::spill::SpillSpace;
use crate::common::damaged;

pub(super) const PAGE_BYTES: usize = 32 << 10;

/// Pages that one queue has emptied, for the next to fill. An allocator would keep them for the
/// thread that made them, which has usually moved on.
pub(super) struct SparePages {
    pages: Vec<Vec<u8>>,
    most: usize,
}

impl SparePages {
    pub fn new(most_bytes: usize) -> Self {
        Self { pages: Vec::new(), most: most_bytes / PAGE_BYTES }
    }

    /// Pages that a spill empties are about to be filled again.
    pub fn allow(&mut self, bytes: usize) {
        self.most = self.most.max(bytes / PAGE_BYTES);
    }

    fn take(&mut self) -> Vec<u8> {
        self.pages.pop().unwrap_or_else(|| Vec::with_capacity(PAGE_BYTES))
    }

    fn give(&mut self, mut page: Vec<u8>) {
        if page.capacity() == PAGE_BYTES && self.pages.len() < self.most {
            page.clear();
            self.pages.push(page);
        }
    }
}

/// What all the queues of one store draw on.
pub(super) struct Backing {
    pub spare: SparePages,
    pub space: SpillSpace,
}

#[derive(Default)]
pub(super) struct ByteQueue {
    /// Ranges of the spill file, oldest first.
    spilled: VecDeque<Range<u64>>,
    spilled_len: u64,
    /// All but the last are full.
    pages: VecDeque<Vec<u8>>,
    /// How much of the first page has been dropped.
    skipped: usize,
}

impl ByteQueue {
    pub fn len(&self) -> u64 {
        let paged =
            self.pages.back().map_or(0, |last| (self.pages.len() - 1) * PAGE_BYTES + last.len());
        self.spilled_len + (paged - self.skipped) as u64
    }

    pub fn resident_bytes(&self) -> usize {
        self.pages.back().map_or(0, |last| (self.pages.len() - 1) * PAGE_BYTES + last.capacity())
    }

    /// Holds at most a page more than the bytes added.
    pub fn push(&mut self, mut bytes: &[u8], backing: &mut Backing) {
        while !bytes.is_empty() {
            let is_short = self.pages.is_empty() && bytes.len() < PAGE_BYTES / 2;
            let Some(page) = self.pages.back_mut().filter(|page| page.len() < PAGE_BYTES) else {
                // A first page starts small, since many mailboxes get one short message.
                self.pages.push_back(if is_short { Vec::new() } else { backing.spare.take() });
                continue;
            };
            let (now, later) = bytes.split_at(bytes.len().min(PAGE_BYTES - page.len()));
            page.reserve_exact((page.len() + now.len()).next_power_of_two() - page.len());
            page.extend_from_slice(now);
            bytes = later;
        }
    }

    pub fn push_to_disk(&mut self, parts: &[&[u8]], backing: &mut Backing) -> Result<()> {
        self.spill(usize::MAX, backing)?;
        for part in parts {
            backing.space.write(part, &mut self.spilled)?;
            self.spilled_len += part.len() as u64;
        }
        Ok(())
    }

    /// Moves the oldest pages to disk, about `bytes` of them.
    pub fn spill(&mut self, bytes: usize, backing: &mut Backing) -> Result<()> {
        for _ in 0..bytes.div_ceil(PAGE_BYTES) {
            let Some(page) = self.pages.front() else { break };
            backing.space.write(&page[self.skipped..], &mut self.spilled)?;
            self.spilled_len += (page.len() - self.skipped) as u64;
            backing.spare.give(self.pages.pop_front().unwrap_or_default());
            self.skipped = 0;
        }
        Ok(())
    }

    pub fn read(&self, start: u64, len: usize, backing: &mut Backing) -> Result<Vec<u8>> {
        if start.saturating_add(len as u64) > self.len() {
            return Err(damaged());
        }
        let mut bytes = Vec::with_capacity(len);
        let mut extent_start = 0;
        for extent in &self.spilled {
            let (next, extent_end) =
                (start + bytes.len() as u64, extent_start + (extent.end - extent.start));
            if bytes.len() == len || start >= self.spilled_len {
                break;
            } else if next < extent_end {
                let from = extent.start + (next - extent_start);
                backing
                    .space
                    .read(from..extent.end.min(from + (len - bytes.len()) as u64), &mut bytes)?;
            }
            extent_start = extent_end;
        }
        while bytes.len() < len {
            let next = (start + bytes.len() as u64 - self.spilled_len) as usize + self.skipped;
            let rest_of_page = &self.pages[next / PAGE_BYTES][next % PAGE_BYTES..];
            bytes.extend_from_slice(&rest_of_page[..rest_of_page.len().min(len - bytes.len())]);
        }
        Ok(bytes)
    }

    pub fn drop_front(&mut self, bytes: u64, backing: &mut Backing) {
        let mut bytes = bytes.min(self.len());
        while bytes > 0
            && let Some(extent) = self.spilled.front_mut()
        {
            let dropped = bytes.min(extent.end - extent.start);
            backing.space.release(extent.start..extent.start + dropped);
            extent.start += dropped;
            (bytes, self.spilled_len) = (bytes - dropped, self.spilled_len - dropped);
            self.spilled.pop_front_if(|extent| extent.is_empty());
        }
        self.skipped += bytes as usize;
        while let Some(page) = self.pages.pop_front_if(|page| page.len() <= self.skipped) {
            self.skipped -= page.len();
            backing.spare.give(page);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::execution::disk_manager::DiskManagerBuilder;
    use pknn_kernels::random::Draws;

    use super::*;

    #[test]
    fn two_queues_sharing_a_file_behave_as_plain_queues() {
        let disks = Arc::new(DiskManagerBuilder::default().build().unwrap());
        let mut backing = Backing {
            spare: SparePages::new(4 * PAGE_BYTES),
            space: SpillSpace::new(disks.clone()),
        };
        let mut queues: [(ByteQueue, Vec<u8>); 2] = Default::default();
        let (mut draws, mut most_held) = (Draws::new(0, 0, 0), 0);
        let mut below = |limit: usize| (draws.uniform() * limit as f64) as usize;
        for _ in 0..600 {
            let (queue, plain) = &mut queues[below(2)];
            let size = [9, PAGE_BYTES, 3 * PAGE_BYTES][below(3)];
            let bytes: Vec<u8> =
                (below(251)..).take(below(size) + 1).map(|n| (n % 251) as u8).collect();
            match below(7) {
                0 | 1 => {
                    queue.push(&bytes, &mut backing);
                    plain.extend(bytes);
                }
                2 => {
                    queue.push_to_disk(&[&bytes], &mut backing).unwrap();
                    plain.extend(bytes);
                }
                3 => queue.spill(size, &mut backing).unwrap(),
                _ => {
                    queue.drop_front(bytes.len() as u64, &mut backing);
                    plain.drain(..bytes.len().min(plain.len()));
                }
            }
            let start = below(plain.len());
            let len = below(plain.len() - start + 1);
            assert_eq!(queue.len(), plain.len() as u64);
            assert!(
                queue.read(start as u64, len, &mut backing).unwrap() == plain[start..start + len]
            );
            most_held = most_held.max(queues.iter().map(|(_, plain)| plain.len() as u64).sum());
        }
        assert!(disks.used_disk_space() <= most_held, "released space is written again");
    }
}
