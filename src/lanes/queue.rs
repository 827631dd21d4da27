//! A queue of bytes whose older part may be on disk.
//!
//! The rest is in pages of one size. Blocks of many sizes, freed in another order than they were
//! made, would leave the allocator holding up to twice what is reserved.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::error::Result;

use super::block::damaged;
use super::spill::SpillSpace;

pub(super) const PAGE_BYTES: usize = 32 << 10;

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
    pub fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let is_first = self.pages.is_empty();
            let Some(page) = self.pages.back_mut().filter(|page| page.len() < PAGE_BYTES) else {
                // A first page starts small, since many mailboxes get one short message.
                self.pages.push_back(Vec::with_capacity(if is_first { 0 } else { PAGE_BYTES }));
                continue;
            };
            let (now, later) = bytes.split_at(bytes.len().min(PAGE_BYTES - page.len()));
            page.reserve_exact((page.len() + now.len()).next_power_of_two() - page.len());
            page.extend_from_slice(now);
            bytes = later;
        }
    }

    pub fn push_to_disk(&mut self, parts: &[&[u8]], space: &mut SpillSpace) -> Result<()> {
        self.spill(usize::MAX, space)?;
        for part in parts {
            space.write(part, &mut self.spilled)?;
            self.spilled_len += part.len() as u64;
        }
        Ok(())
    }

    /// Moves the oldest pages to disk, about `bytes` of them.
    pub fn spill(&mut self, bytes: usize, space: &mut SpillSpace) -> Result<()> {
        for _ in 0..bytes.div_ceil(PAGE_BYTES) {
            let Some(page) = self.pages.front() else { break };
            space.write(&page[self.skipped..], &mut self.spilled)?;
            self.spilled_len += (page.len() - self.skipped) as u64;
            self.pages.pop_front();
            self.skipped = 0;
        }
        Ok(())
    }

    pub fn read(&self, start: u64, len: usize, space: &mut SpillSpace) -> Result<Vec<u8>> {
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
                space.read(from..extent.end.min(from + (len - bytes.len()) as u64), &mut bytes)?;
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

    pub fn drop_front(&mut self, bytes: u64, space: &mut SpillSpace) {
        let mut bytes = bytes.min(self.len());
        while bytes > 0
            && let Some(extent) = self.spilled.front_mut()
        {
            let dropped = bytes.min(extent.end - extent.start);
            space.release(extent.start..extent.start + dropped);
            extent.start += dropped;
            (bytes, self.spilled_len) = (bytes - dropped, self.spilled_len - dropped);
            self.spilled.pop_front_if(|extent| extent.is_empty());
        }
        self.skipped += bytes as usize;
        while let Some(page) = self.pages.pop_front_if(|page| page.len() <= self.skipped) {
            self.skipped -= page.len();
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
        let mut space = SpillSpace::new(disks.clone());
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
                    queue.push(&bytes);
                    plain.extend(bytes);
                }
                2 => {
                    queue.push_to_disk(&[&bytes], &mut space).unwrap();
                    plain.extend(bytes);
                }
                3 => queue.spill(size, &mut space).unwrap(),
                _ => {
                    queue.drop_front(bytes.len() as u64, &mut space);
                    plain.drain(..bytes.len().min(plain.len()));
                }
            }
            let start = below(plain.len());
            let len = below(plain.len() - start + 1);
            assert_eq!(queue.len(), plain.len() as u64);
            assert!(
                queue.read(start as u64, len, &mut space).unwrap() == plain[start..start + len]
            );
            most_held = most_held.max(queues.iter().map(|(_, plain)| plain.len() as u64).sum());
        }
        assert!(disks.used_disk_space() <= most_held, "released space is written again");
    }
}
