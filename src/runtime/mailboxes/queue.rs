//! One mailbox: a queue of blocks, whose older part may be on disk.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::buffer::Buffer;
use datafusion::error::Result;

use super::Parcel;
use super::spill::SpillSpace;
use crate::common::damaged;

/// On disk, each block follows its length.
const LENGTH_BYTES: u64 = size_of::<u64>() as u64;
/// Smaller blocks are written together.
const WRITTEN_AT_ONCE: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Queue {
    /// Ranges of the spill file, oldest first.
    extents: VecDeque<Range<u64>>,
    spilled_blocks: usize,
    spilled_bytes: u64,
    /// These follow the spilled blocks. Each has its bytes.
    resident: VecDeque<(Parcel, usize)>,
    resident_bytes: usize,
}

/// How far a reader has come. It holds while blocks are added or spilled, but not taken.
#[derive(Default)]
pub(crate) struct Cursor {
    next: usize,
    /// A spilled block that is no later, and where its length is.
    known: usize,
    offset: u64,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.spilled_blocks == 0 && self.resident.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.spilled_bytes as usize + self.resident_bytes
    }

    pub fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    pub fn push(&mut self, parcel: Parcel, bytes: usize) {
        self.resident.push_back((parcel, bytes));
        self.resident_bytes += bytes;
    }

    /// Moves the oldest resident blocks to disk, until `bytes` are free.
    pub fn spill(&mut self, bytes: usize, space: &mut SpillSpace) -> Result<()> {
        let (left, mut pending) = (self.resident_bytes.saturating_sub(bytes), Vec::new());
        while self.resident_bytes > left
            && let Some(parcel) = self.pop_resident()
        {
            let block = parcel.encoded()?;
            self.spilled_blocks += 1;
            self.spilled_bytes += LENGTH_BYTES + block.len() as u64;
            pending.extend((block.len() as u64).to_le_bytes());
            if pending.len() + block.len() < WRITTEN_AT_ONCE {
                pending.extend_from_slice(&block);
            } else {
                space.write(&std::mem::take(&mut pending), &mut self.extents)?;
                space.write(&block, &mut self.extents)?;
            }
        }
        if pending.is_empty() { Ok(()) } else { space.write(&pending, &mut self.extents) }
    }

    fn pop_resident(&mut self) -> Option<Parcel> {
        let (parcel, bytes) = self.resident.pop_front()?;
        self.resident_bytes -= bytes;
        Some(parcel)
    }

    pub fn read(&self, cursor: &mut Cursor, space: &mut SpillSpace) -> Result<Option<Parcel>> {
        if let Some(at) = cursor.next.checked_sub(self.spilled_blocks) {
            cursor.next += usize::from(at < self.resident.len());
            return Ok(self.resident.get(at).map(|(parcel, _)| parcel.clone()));
        }
        let mut block = 0..0;
        // This passes over the blocks that were read while they were resident.
        while cursor.known <= cursor.next {
            let start = cursor.offset + LENGTH_BYTES;
            let length = self.read_spilled(cursor.offset..start, space)?;
            let length = u64::from_le_bytes(length.try_into().map_err(|_| damaged())?);
            block = start..start.saturating_add(length);
            (cursor.known, cursor.offset) = (cursor.known + 1, block.end);
        }
        cursor.next += 1;
        Ok(Some(Parcel::Encoded(Buffer::from_vec(self.read_spilled(block, space)?))))
    }

    fn read_spilled(&self, wanted: Range<u64>, space: &mut SpillSpace) -> Result<Vec<u8>> {
        if wanted.end > self.spilled_bytes {
            return Err(damaged());
        }
        let (mut bytes, mut start) = (Vec::with_capacity((wanted.end - wanted.start) as usize), 0);
        for extent in &self.extents {
            let end = start + (extent.end - extent.start);
            if end > wanted.start {
                let [from, to] = [wanted.start.max(start), wanted.end.min(end)];
                space
                    .read(extent.start + (from - start)..extent.start + (to - start), &mut bytes)?;
            }
            if end >= wanted.end {
                break;
            }
            start = end;
        }
        Ok(bytes)
    }

    /// Removes the oldest block.
    pub fn take(&mut self, space: &mut SpillSpace) -> Result<Option<Parcel>> {
        if self.spilled_blocks == 0 {
            return Ok(self.pop_resident());
        }
        let mut cursor = Cursor::default();
        let parcel = self.read(&mut cursor, space)?;
        self.spilled_blocks -= 1;
        self.release(cursor.offset, space);
        Ok(parcel)
    }

    pub fn discard(mut self, space: &mut SpillSpace) {
        self.release(self.spilled_bytes, space);
    }

    fn release(&mut self, mut bytes: u64, space: &mut SpillSpace) {
        self.spilled_bytes -= bytes;
        while bytes > 0
            && let Some(extent) = self.extents.front_mut()
        {
            let released = bytes.min(extent.end - extent.start);
            space.release(extent.start..extent.start + released);
            (extent.start, bytes) = (extent.start + released, bytes - released);
            self.extents.pop_front_if(|extent| extent.is_empty());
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
        let mut queues: [(Queue, Cursor, VecDeque<Vec<u32>>); 2] = Default::default();
        let (mut draws, mut most_spilled) = (Draws::new(0, 0, 0), 0);
        let mut below = |limit: usize| (draws.uniform() * limit as f64) as usize;
        let values = |parcel: Option<Parcel>| parcel.map(|it| it.open::<Vec<u32>>().unwrap());
        for number in 0..1500 {
            let (queue, cursor, plain) = &mut queues[below(2)];
            let size = [9, WRITTEN_AT_ONCE / 8, WRITTEN_AT_ONCE][below(3)];
            match below(10) {
                0..3 => {
                    plain.push_back((number..).take(below(size)).collect());
                    let parcel = Parcel::new(&plain[plain.len() - 1]).unwrap();
                    queue.push(parcel.clone(), parcel.bytes());
                }
                3 => queue.spill(4 * size, &mut space).unwrap(),
                4 | 5 => {
                    assert!(values(queue.take(&mut space).unwrap()) == plain.pop_front());
                    *cursor = Cursor::default();
                }
                _ => {
                    let expected = plain.get(cursor.next).cloned();
                    assert!(values(queue.read(cursor, &mut space).unwrap()) == expected);
                }
            }
            assert_eq!(queue.is_empty(), plain.is_empty());
            most_spilled = most_spilled.max(queues.iter().map(|it| it.0.spilled_bytes).sum());
        }
        assert!(disks.used_disk_space() <= most_spilled, "released space is written again");
    }
}
