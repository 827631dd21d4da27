//! Sizes and types of Arrow's arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{ArrowPrimitiveType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::error::Result;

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
        fitted.extend((0..rows).step_by(size).map(|at| batch.slice(at, size.min(rows - at))));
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

/// The bytes that the array's own rows take, even if it is a slice of a larger one.
pub(crate) fn bytes_of(array: &ArrayRef) -> usize {
    let data = array.to_data();
    // A view's text lies outside the slice that Arrow measures.
    let text = match (array.as_string_view_opt(), array.as_binary_view_opt()) {
        (Some(views), _) => views.total_buffer_bytes_used(),
        (_, Some(views)) => views.total_buffer_bytes_used(),
        _ => {
            return data.get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size());
        }
    };
    text + size_of::<u128>() * array.len()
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
