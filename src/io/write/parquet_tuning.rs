//! Chooses each Parquet column's encoding and codec from the first rows, where no option has.
//!
//! DataFusion tries a dictionary and zstd on every column. On ids and distances, that takes several
//! times as long as the search, and gains little.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::config::{ParquetColumnOptions, ParquetOptions, TableParquetOptions};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ArrowSchemaConverter;

use crate::common::batch_bytes;

/// The sample ends at either.
const SAMPLE_ROWS: usize = 4096;
const SAMPLE_BYTES: usize = 1 << 20;
/// A dictionary pays if its values repeat this often in the sample.
const REPEATS: usize = 8;

/// Marks options in which nobody has chosen a codec or an encoding, with a codec that no option can name.
pub(super) fn leave_open(options: &mut TableParquetOptions) {
    let choices =
        |it: &ParquetOptions| (it.compression.clone(), it.encoding.clone(), it.dictionary_enabled);
    if choices(&options.global) == choices(&ParquetOptions::default()) {
        options.global.compression = None;
    }
}

/// Fills options that were [left open](leave_open) to suit `rows`, which it gives back.
pub(super) async fn tune(
    options: &mut TableParquetOptions,
    schema: &Schema,
    rows: SendableRecordBatchStream,
) -> Result<SendableRecordBatchStream> {
    if options.global.compression.is_some() {
        return Ok(rows);
    }
    let (sample, rows) = peek(rows).await?;
    let leaves = ArrowSchemaConverter::new().convert(schema)?;
    options.global.compression = Some("zstd(1)".into());
    let batches = sample.iter().map(|batch| leaves_of(batch, schema));
    let batches: Vec<_> = batches.filter(|arrays| arrays.len() == leaves.num_columns()).collect();
    for (at, leaf) in leaves.columns().iter().enumerate() {
        let is_nested = leaf.path().parts().len() > 1;
        if let Some(chosen) = choose(batches.iter().map(|arrays| &arrays[at]), is_nested) {
            options.column_specific_options.entry(leaf.path().string()).or_insert(chosen);
        }
    }
    Ok(rows)
}

/// The first batches, and the whole stream.
async fn peek(
    rows: SendableRecordBatchStream,
) -> Result<(Vec<RecordBatch>, SendableRecordBatchStream)> {
    let (schema, mut rows) = (rows.schema(), rows.fuse());
    let (mut sample, mut count, mut bytes) = (Vec::new(), 0, 0);
    while count < SAMPLE_ROWS
        && bytes < SAMPLE_BYTES
        && let Some(batch) = rows.try_next().await?
    {
        (count, bytes) = (count + batch.num_rows(), bytes + batch_bytes(&batch));
        sample.extend((batch.num_rows() > 0).then_some(batch));
    }
    let rows = stream::iter(sample.clone()).map(Ok).chain(rows);
    Ok((sample, Box::pin(RecordBatchStreamAdapter::new(schema, rows))))
}

/// The values of each column of the file, in Parquet's order.
fn leaves_of(batch: &RecordBatch, written: &Schema) -> Vec<ArrayRef> {
    fn flatten(array: &ArrayRef) -> Vec<ArrayRef> {
        match array.data_type() {
            DataType::List(_) => flatten(array.as_list::<i32>().values()),
            DataType::LargeList(_) => flatten(array.as_list::<i64>().values()),
            DataType::FixedSizeList(..) => flatten(array.as_fixed_size_list().values()),
            DataType::Struct(_) => array.as_struct().columns().iter().flat_map(flatten).collect(),
            DataType::Map(..) => {
                array.as_map().entries().columns().iter().flat_map(flatten).collect()
            }
            _ => vec![array.clone()],
        }
    }
    let names: HashSet<_> = written.fields().iter().map(|field| field.name()).collect();
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns.filter(|(field, _)| names.contains(field.name())).flat_map(|it| flatten(it.1)).collect()
}

/// None for all but numbers and times, since a dictionary and zstd do suit text.
fn choose<'a>(
    sample: impl Iterator<Item = &'a ArrayRef>,
    is_nested: bool,
) -> Option<ParquetColumnOptions> {
    let mut sample = sample.map(|array| array.to_data()).peekable();
    let data_type = sample.peek()?.data_type().clone();
    let (width, sample) = (data_type.primitive_width()?, Vec::from_iter(sample));
    let values = sample.iter().flat_map(|data| {
        let values = data.buffers()[0].chunks_exact(width).skip(data.offset()).take(data.len());
        values.enumerate().filter(|&(row, _)| data.is_valid(row)).map(|(_, value)| value)
    });
    let values: Vec<_> = values.take(SAMPLE_ROWS).collect();
    let has_dictionary = HashSet::<_>::from_iter(&values).len() * REPEATS <= values.len();
    // Snappy does better on runs, such as those of a join's ids.
    let has_runs = 2 * values.chunk_by(|a, b| a == b).count() <= values.len();
    let has_deltas = data_type.is_integer() && !(has_dictionary || has_runs || is_nested);
    Some(ParquetColumnOptions {
        compression: Some("snappy".into()),
        dictionary_enabled: Some(has_dictionary),
        encoding: has_deltas.then(|| "delta_binary_packed".into()),
        ..ParquetColumnOptions::default()
    })
}
