//! Reads the columns that name a row or travel with it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err, human_readable_size};
use pknn_udfs::RowLayout;

use super::{Numbering, Payload, Reading};
use crate::common::{bytes_of, fixed_width, widest_value};
use crate::runtime::Partition;

/// Without an id column, the batch's rows are numbered from `first_number`.
pub(super) fn read_payload(
    batch: &RecordBatch,
    layout: &RowLayout,
    first_number: i64,
) -> Result<Payload> {
    let ids = match layout.id {
        Some(at) if batch.column(at).logical_null_count() > 0 => {
            return exec_err!(
                "{}: the id column '{}' holds a NULL. Filter those rows out, or name another column with id => '...'.",
                layout.function,
                batch.schema().field(at).name()
            );
        }
        Some(at) => own_copy(batch.column(at))?,
        None => Arc::new(Int64Array::from_iter_values(
            first_number..first_number + batch.num_rows() as i64,
        )),
    };
    let kept = layout.kept.iter().map(|&at| own_copy(batch.column(at)));
    Ok(Payload([Ok(ids)].into_iter().chain(kept).collect::<Result<_>>()?))
}

/// Refuses a text or list that is too large to work on. Gives the size and column of the largest.
pub(super) fn admit(
    partition: &Partition,
    reading: &Reading,
    batch: &RecordBatch,
    payload: &Payload,
) -> Result<Option<(usize, String)>> {
    /// A workspace has room for many rows that take less.
    const SMALL_BYTES: usize = 4 << 20;
    let layout = &reading.layout;
    let places = [layout.id].into_iter().chain(layout.kept.iter().copied().map(Some));
    let columns = payload.0.iter().zip(places).filter(|it| fixed_width(it.0.data_type()).is_none());
    let widths = columns.filter_map(|(column, place)| Some((widest_value(column), column, place?)));
    let Some((bytes, column, place)) = widths.max_by_key(|it| it.0) else { return Ok(None) };
    let (name, needed) =
        (batch.schema_ref().field(place).name(), bytes.saturating_mul(reading.copies));
    if needed > SMALL_BYTES {
        partition.admit_row(needed, || {
            let row = (0..column.len()).max_by_key(|&row| bytes_of(&column.slice(row, 1)));
            // An id that large would fill the screen.
            let row = row.filter(|_| layout.id != Some(place));
            let row = row.map_or(Ok("a row".into()), |row| describe_row(payload, row, layout))?;
            Ok(format!(
                "{}: '{name}' holds {} in {row}",
                layout.function,
                human_readable_size(bytes)
            ))
        })?;
    }
    Ok(Some((bytes, name.clone())))
}

pub(super) fn describe_row(payload: &Payload, row: usize, layout: &RowLayout) -> Result<String> {
    let id = array_value_to_string(payload.ids(), row)?;
    // A number is final only in the first partition; the others learn their start later.
    let is_final = layout.id.is_some()
        || Numbering::is_final(payload.ids().as_primitive::<Int64Type>().value(row));
    Ok(if is_final { format!("the row with id {id}") } else { "a row".into() })
}

pub(super) fn own_copy(column: &ArrayRef) -> Result<ArrayRef> {
    let mut column = column.clone();
    if column.data_type().is_nested() {
        // A slice of lists still holds the items of all the others.
        column = take(&column, &UInt32Array::from_iter_values(0..column.len() as u32), None)?;
    }
    Ok(cast(&column, &self_contained(column.data_type()))?)
}

/// A type whose arrays hold only their own rows' bytes, and any number of them. A few rows taken
/// from a view or a dictionary would carry all of its buffers into a message.
fn self_contained(data_type: &DataType) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(self_contained(field.data_type())))
    };
    match data_type {
        DataType::Utf8 | DataType::Utf8View => DataType::LargeUtf8,
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        DataType::Dictionary(_, values) => self_contained(values),
        DataType::RunEndEncoded(_, values) => self_contained(values.data_type()),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item), *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    }
}
