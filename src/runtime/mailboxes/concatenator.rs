//! Joins blocks as they are read, without holding a long column twice.

use std::thread;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::error::Result;
use memmap2::MmapMut;

use super::{Block, Columns};
use crate::common::bytes_of;

/// A shorter column is joined in memory that the allocator has at hand.
const LONG_BYTES: usize = 16 << 20;
/// Faults cost more than the copy, so two threads each take this many bytes of them ahead of it.
const TOUCHED_BYTES: usize = 4 << 20;
const PAGE_BYTES: usize = 4 << 10;

pub(crate) struct Concatenator {
    columns: Vec<Column>,
    /// About the most that will be added.
    capacity: usize,
    pub bytes: usize,
}

#[derive(Default)]
struct Column {
    parts: Vec<ArrayRef>,
    bytes: usize,
    /// Follows the parts.
    tail: Option<Tail>,
}

/// Numbers without NULLs, in a mapping of which only the filled part takes memory.
struct Tail {
    data_type: DataType,
    map: MmapMut,
    rows: usize,
    touched: usize,
}

impl Concatenator {
    pub fn new(capacity: usize) -> Self {
        Self { columns: Vec::new(), capacity, bytes: 0 }
    }

    pub fn add(&mut self, block: &impl Block) -> Result<()> {
        let arrays = block.columns();
        self.columns.resize_with(arrays.len(), Column::default);
        for (column, array) in self.columns.iter_mut().zip(arrays) {
            // A lone block is not copied, however long it is.
            let was_short = column.bytes < LONG_BYTES && !column.parts.is_empty();
            let bytes = bytes_of(&array);
            (self.bytes, column.bytes) = (self.bytes + bytes, column.bytes + bytes);
            column.push(array)?;
            if was_short && column.bytes >= LONG_BYTES && column.parts[0].data_type().is_primitive()
            {
                column.tail = Some(Tail::new(column.parts[0].data_type(), self.capacity)?);
                std::mem::take(&mut column.parts)
                    .into_iter()
                    .try_for_each(|part| column.push(part))?;
            }
        }
        Ok(())
    }

    /// Gives none if nothing was added.
    pub fn finish<B: Block>(self) -> Result<Option<B>> {
        let join = |mut column: Column| {
            column.close()?;
            Ok(concat(&column.parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        };
        let columns = self.columns.into_iter().map(join).collect::<Result<Vec<_>>>()?;
        (!columns.is_empty()).then(|| B::from_columns(&mut Columns::new(columns))).transpose()
    }
}

impl Column {
    fn push(&mut self, array: ArrayRef) -> Result<()> {
        if !self.tail.as_mut().is_some_and(|tail| tail.append(&array)) {
            self.close()?;
            self.parts.push(array);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if let Some(Tail { data_type, map, rows, .. }) = self.tail.take() {
            let values =
                Bytes::from_owner(map).slice(..rows * data_type.primitive_width().unwrap_or(0));
            self.parts.push(make_array(
                ArrayData::builder(data_type).len(rows).add_buffer(values.into()).build()?,
            ));
        }
        Ok(())
    }
}

impl Tail {
    fn new(data_type: &DataType, capacity: usize) -> Result<Self> {
        let map = MmapMut::map_anon(capacity.max(LONG_BYTES))?;
        // Such columns are read at random, and small pages would each cost a fault and a TLB miss.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { data_type: data_type.clone(), map, rows: 0, touched: 0 })
    }

    fn touch(&mut self, end: usize) {
        let touch = |bytes: &mut [u8]| bytes.iter_mut().step_by(PAGE_BYTES).for_each(|it| *it = 0);
        while self.touched < end.min(self.map.len()) {
            let ahead = self.touched..self.map.len().min(self.touched + 2 * TOUCHED_BYTES);
            self.touched = ahead.end;
            let (near, far) = self.map[ahead.clone()].split_at_mut(ahead.len() / 2);
            thread::scope(|scope| {
                // Without the thread, the copy takes those faults itself.
                let _ = thread::Builder::new().spawn_scoped(scope, || touch(far));
                touch(near);
            });
        }
    }

    /// Returns whether it could.
    fn append(&mut self, array: &ArrayRef) -> bool {
        let (data, width) = (array.to_data(), self.data_type.primitive_width().unwrap_or(0));
        self.touch((self.rows + data.len()) * width);
        let room = self.map.get_mut(self.rows * width..(self.rows + data.len()) * width);
        let Some(room) = room.filter(|_| data.null_count() == 0) else { return false };
        room.copy_from_slice(&data.buffers()[0][data.offset() * width..][..data.len() * width]);
        self.rows += data.len();
        true
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::UInt32Array;
    use arrow::buffer::ScalarBuffer;

    use super::*;

    use crate::runtime::mailboxes::{block, concat_blocks};

    #[derive(Clone, PartialEq)]
    struct Pair {
        values: ScalarBuffer<i64>,
        with_nulls: UInt32Array,
    }

    block!(Pair { values, with_nulls });

    #[test]
    fn long_columns_are_joined_whole_despite_nulls_or_too_little_room() {
        let block = |number: u32| Pair {
            values: (0..500_000).map(|row| i64::from(number) + row).collect(),
            with_nulls: match number {
                6 => UInt32Array::new_null(1_000_000),
                _ => UInt32Array::from_iter_values(number..number + 1_000_000),
            },
        };
        let blocks: Vec<_> = (0..8).map(block).collect();
        for capacity in [0, 64 << 20] {
            let mut concatenator = Concatenator::new(capacity);
            blocks.iter().for_each(|block| concatenator.add(block).unwrap());
            assert!(concatenator.finish::<Pair>().unwrap() == concat_blocks(blocks.clone()).ok());
        }
    }
}
