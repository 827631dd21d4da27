//! Carries many columns of numbers as one.
//!
//! An array costs as much as some fifty values, in time and in memory. When memory is short, blocks have
//! only a few rows each, and a table of hundreds of columns would be mostly that cost.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, FixedSizeBinaryArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::error::Result;

/// Fewer travel as they are.
pub(super) const LEAST_COLUMNS: usize = 16;

/// Of a packed value: its bytes, and one that says whether it is NULL. None if the type is not packed.
pub(super) fn packed_width(data_type: &DataType) -> Option<usize> {
    data_type.primitive_width().filter(|width| [4, 8].contains(width)).map(|width| width + 1)
}

/// Takes at least one column.
pub(super) fn pack(columns: &[ArrayRef]) -> Result<ArrayRef> {
    fn write<const WIDTH: usize>(column: &ArrayData, packed: &mut [u8], stride: usize) {
        let values = &column.buffers()[0].as_chunks::<WIDTH>().0[column.offset()..];
        for (row, (place, value)) in packed.chunks_mut(stride).zip(values).enumerate() {
            place[..WIDTH].copy_from_slice(value);
            place[WIDTH] = column.is_null(row).into();
        }
    }
    let widths = || columns.iter().filter_map(|column| packed_width(column.data_type()));
    let (stride, mut offset) = (widths().sum::<usize>(), 0);
    let mut packed = vec![0; stride * columns[0].len()];
    for (column, width) in columns.iter().zip(widths()).filter(|(column, _)| !column.is_empty()) {
        let write = if width == 5 { write::<4> } else { write::<8> };
        write(&column.to_data(), &mut packed[offset..], stride);
        offset += width;
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_new(stride as i32, packed.into(), None)?))
}

/// The column whose values start at `offset` in each row.
pub(super) fn unpack(packed: &ArrayRef, offset: usize, data_type: &DataType) -> Result<ArrayRef> {
    fn read<const WIDTH: usize>(
        packed: &FixedSizeBinaryArray,
        offset: usize,
    ) -> (Buffer, BooleanBuffer) {
        let mut values = MutableBuffer::from_len_zeroed(packed.len() * WIDTH);
        let places = values.as_chunks_mut::<WIDTH>().0;
        let is_valid = BooleanBuffer::collect_bool(packed.len(), |row| {
            let value = &packed.value(row)[offset..=offset + WIDTH];
            places[row].copy_from_slice(&value[..WIDTH]);
            value[WIDTH] == 0
        });
        (values.into(), is_valid)
    }
    let read = if packed_width(data_type) == Some(5) { read::<4> } else { read::<8> };
    let (values, is_valid) = read(packed.as_fixed_size_binary(), offset);
    let column = ArrayData::builder(data_type.clone()).len(packed.len()).add_buffer(values);
    Ok(make_array(column.nulls(Some(NullBuffer::new(is_valid))).build()?))
}
