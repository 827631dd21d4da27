//! Turns the `partition_by` columns into one key for each row, and back.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use pknn_kernels::random::hash_bytes;

use super::payload::own_copy;

/// A key is a hash of the values, and then the values, so that collisions do no harm.
pub(crate) fn group_keys(columns: &[ArrayRef]) -> Result<LargeBinaryArray> {
    let (converter, columns) = converter_for(columns)?;
    let rows = converter.convert_columns(&columns)?;
    let lengths = rows.iter().map(|row| size_of::<u64>() + row.as_ref().len());
    let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
    let mut keys = Vec::with_capacity(offsets[rows.num_rows()] as usize);
    for row in &rows {
        keys.extend(hash_bytes(row.as_ref()).to_be_bytes());
        keys.extend_from_slice(row.as_ref());
    }
    Ok(LargeBinaryArray::try_new(offsets, keys.into(), None)?)
}

/// The values in `keys`, which were made from columns of the types of `like`.
pub(crate) fn group_values<'a>(
    keys: impl Iterator<Item = &'a [u8]>,
    like: &[ArrayRef],
) -> Result<Vec<ArrayRef>> {
    let (converter, _) = converter_for(like)?;
    let parser = converter.parser();
    Ok(converter
        .convert_rows(keys.map(|key| parser.parse(&key[size_of::<u64>()..])).collect::<Vec<_>>())?)
}

/// Also returns the columns as it takes them.
fn converter_for(columns: &[ArrayRef]) -> Result<(RowConverter, Vec<ArrayRef>)> {
    let columns = columns.iter().map(comparable);
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    Ok((RowConverter::new(fields.collect())?, columns))
}

/// With one zero and one NaN.
pub(crate) fn comparable(column: &ArrayRef) -> Result<ArrayRef> {
    let column = own_copy(column)?;
    if !column.data_type().is_floating() {
        return Ok(column);
    }
    let column = cast(&column, &DataType::Float64)?;
    let column: Float64Array =
        column.as_primitive::<Float64Type>().unary(|x| if x.is_nan() { f64::NAN } else { x + 0.0 });
    Ok(Arc::new(column))
}
