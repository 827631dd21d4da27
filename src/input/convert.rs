//! Turns an input's batch into rows, leaving out the unusable ones.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err};
use pknn_kernels::MAX_MAGNITUDE;
use pknn_udfs::RowLayout;

use super::{Numbering, Rows};

/// Without an id column, the batch's rows are numbered from `first_number`.
pub(super) fn usable_rows(
    batch: &RecordBatch,
    layout: &RowLayout,
    first_number: i64,
) -> Result<Rows> {
    let ids = match layout.id {
        Some(at) => ids(batch, at, &layout.function)?,
        None => Arc::new(Int64Array::from_iter_values(
            first_number..first_number + batch.num_rows() as i64,
        )),
    };
    let dims = layout.features.len();
    let mut coordinates = vec![0.0; batch.num_rows() * dims];
    for (axis, &at) in layout.features.iter().enumerate() {
        let column = cast(batch.column(at), &DataType::Float64)?;
        let column = column.as_primitive::<Float64Type>();
        for (row, &x) in coordinates.chunks_exact_mut(dims).zip(column.values()) {
            row[axis] = x;
        }
        if let Some(nulls) = column.nulls() {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| coordinates[row * dims + axis] = f64::NAN);
        }
    }

    let rows = Rows { coordinates: coordinates.into(), ids };
    // Folded without an early exit, so that it is vectorised.
    if rows.coordinates.iter().fold(true, |all, x| all & (x.abs() <= MAX_MAGNITUDE)) {
        return Ok(rows);
    }
    let mut usable = Vec::new();
    for (row, point) in
        rows.points().rows().enumerate().filter(|(_, point)| point.iter().all(|x| x.is_finite()))
    {
        if let Some(axis) = point.iter().position(|x| x.abs() > MAX_MAGNITUDE) {
            let (function, schema) = (&layout.function, batch.schema());
            return exec_err!(
                "{function}: '{}' is {:e} in {}. Distances overflow beyond a magnitude of {MAX_MAGNITUDE:e}.",
                schema.field(layout.features[axis]).name(),
                point[axis],
                describe_row(&rows.ids, row, layout)?
            );
        }
        usable.push(row as u32);
    }
    rows.take(usable)
}

fn describe_row(ids: &ArrayRef, row: usize, layout: &RowLayout) -> Result<String> {
    let id = array_value_to_string(ids, row)?;
    // A number is final only in the first partition; the others learn their start later.
    let is_final =
        layout.id.is_some() || Numbering::is_final(ids.as_primitive::<Int64Type>().value(row));
    Ok(if is_final { format!("the row with id {id}") } else { "a row".into() })
}

fn ids(batch: &RecordBatch, at: usize, function: &str) -> Result<ArrayRef> {
    let column = batch.column(at);
    if column.logical_null_count() > 0 {
        return exec_err!(
            "{function}: the id column '{}' holds a NULL. Filter those rows out, or name another column with id => '...'.",
            batch.schema().field(at).name()
        );
    }
    Ok(cast(column, &self_contained(column.data_type()))?)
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
