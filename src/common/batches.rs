//! Cuts, copies and casts Arrow's arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, take, take_arrays};
use arrow::datatypes::{ArrowPrimitiveType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::error::Result;

use super::sizes::bytes_of;

/// Casts each column to its type in the result. One with more values than its dictionary has keys
/// stays as it is, until [`fit_batch`] cuts the batch.
pub(crate) fn result_batch(
    schema: &SchemaRef,
    rows: usize,
    columns: impl Iterator<Item = Result<ArrayRef>>,
) -> Result<RecordBatch> {
    let (mut schema_now, mut typed) = (schema.clone(), Vec::new());
    for (at, (column, field)) in columns.zip(schema.fields()).enumerate() {
        let column = column?;
        typed.push(match cast(&column, field.data_type()) {
            Err(ArrowError::DictionaryKeyOverflowError) if rows > 1 => {
                let mut fields = schema_now.fields().to_vec();
                fields[at] = Arc::new(Field::new(field.name(), column.data_type().clone(), true));
                schema_now = Arc::new(Schema::new(fields));
                column
            }
            outcome => outcome?,
        });
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema_now, typed, &options)?)
}

/// Adds `batch` to `fitted` in pieces that have at most `size` rows, and the types of `schema`.
pub(crate) fn fit_batch(
    batch: RecordBatch,
    schema: &SchemaRef,
    size: usize,
    fitted: &mut Vec<RecordBatch>,
) -> Result<()> {
    let (rows, mut columns) = (batch.num_rows(), batch.columns().iter().zip(schema.fields()));
    if columns.all(|(column, field)| column.data_type() == field.data_type()) {
        fitted.extend(slices(batch, size));
        return Ok(());
    }
    for half in [0..rows / 2, rows / 2..rows] {
        // Taken and not sliced, since a slice of lists still holds the items of all the others.
        let positions = UInt32Array::from_iter_values(half.map(|row| row as u32));
        let columns = take_arrays(batch.columns(), &positions, None)?.into_iter().map(Ok);
        fit_batch(result_batch(schema, positions.len(), columns)?, schema, size, fitted)?;
    }
    Ok(())
}

/// The same rows, copied if they would keep far larger buffers alive. DataFusion's operators count those
/// buffers again for every batch that shares them.
pub(crate) fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    /// A copy would keep as much for padding and spare room.
    const SPARE_BYTES: usize = 1 << 10;
    let compact = |column: &ArrayRef| -> Result<ArrayRef> {
        if column.get_buffer_memory_size() <= bytes_of(column) * 3 / 2 + SPARE_BYTES {
            return Ok(column.clone());
        }
        Ok(match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(views), _) => Arc::new(views.gc()),
            (_, Some(views)) => Arc::new(views.gc()),
            _ => take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None)?,
        })
    };
    let columns = batch.columns().iter().map(compact).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}

/// The batch's rows, so many at a time.
pub(crate) fn slices(batch: RecordBatch, size: usize) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(size).map(move |at| batch.slice(at, size.min(rows - at)))
}

/// A NULL becomes `nan`.
pub(crate) fn numbers<T: ArrowPrimitiveType>(
    column: &dyn Array,
    nan: T::Native,
) -> Result<ScalarBuffer<T::Native>> {
    let column = cast(column, &T::DATA_TYPE)?;
    let column = column.as_primitive::<T>();
    Ok(match column.null_count() {
        0 => column.values().clone(),
        _ => column.iter().map(|x| x.unwrap_or(nan)).collect(),
    })
}
