//! Chooses each Parquet column's encoding and codec from the first rows, where no option has.
//!
//! DataFusion tries a dictionary and zstd on every column. On ids and distances, that takes several
//! times as long as the search, and gains little.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::config::{ParquetColumnOptions, ParquetOptions, TableParquetOptions};
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::file_format::write::get_writer_schema;
use datafusion::datasource::physical_plan::FileSink;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::metadata::SortingColumn;
use parquet::schema::types::SchemaDescriptor;

use super::demux::is_single_file;
use crate::common::{Plan, bytes_of};

/// The sample ends at either.
const SAMPLE_ROWS: usize = 4096;
const SAMPLE_BYTES: usize = 1 << 20;
/// A dictionary pays if its values repeat this often in the sample.
const REPEATS: usize = 8;
/// Of the memory limit, for rows that wait to be encoded.
const WAITING_SHARE: usize = 16;
/// Enough to keep each column's encoder busy.
const WAITING_BYTES: usize = 4 << 20;

/// Marks options in which nobody has chosen a codec or an encoding, with a codec that no option can name.
pub(super) fn leave_open(options: &mut TableParquetOptions) {
    let choices =
        |it: &ParquetOptions| (it.compression.clone(), it.encoding.clone(), it.dictionary_enabled);
    if choices(&options.global) == choices(&ParquetOptions::default()) {
        options.global.compression = None;
    }
}

/// If `plan` is a Parquet sink whose options were [left open](leave_open), one that suits `rows`.
pub(super) async fn tuned(
    plan: &Plan,
    rows: SendableRecordBatchStream,
    context: &TaskContext,
) -> Result<(Option<ParquetSink>, SendableRecordBatchStream)> {
    let exec = plan.downcast_ref::<DataSinkExec>();
    let sink = exec.and_then(|exec| (exec.sink() as &dyn DataSink).downcast_ref::<ParquetSink>());
    let Some((exec, sink)) =
        exec.zip(sink.filter(|it| it.parquet_options().global.compression.is_none()))
    else {
        return Ok((None, rows));
    };
    let (sample, rows) = peek(rows).await?;
    let (schema, mut options) = (get_writer_schema(sink.config()), sink.parquet_options().clone());
    let leaves = ArrowSchemaConverter::new().convert(&schema)?;
    options.global.compression = Some("zstd(1)".into());
    let batches = sample.iter().map(|batch| leaves_of(batch, &schema));
    let batches: Vec<_> = batches.filter(|arrays| arrays.len() == leaves.num_columns()).collect();
    for (at, leaf) in leaves.columns().iter().enumerate() {
        let is_nested = leaf.path().parts().len() > 1;
        if let Some(chosen) = choose(batches.iter().map(|arrays| &arrays[at]), is_nested) {
            options.column_specific_options.entry(leaf.path().string()).or_insert(chosen);
        }
    }
    if is_single_file(sink.config()) {
        spread_over_threads(&mut options.global, &sample, leaves.num_columns(), context);
    }
    let sink = ParquetSink::new(sink.config().clone(), options);
    Ok((Some(sink.with_sorting_columns(sorting_columns(exec, &leaves))), rows))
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

fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(bytes_of).sum()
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
    let columns = written.fields().iter().filter_map(|field| batch.column_by_name(field.name()));
    columns.flat_map(flatten).collect()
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

/// Each column of a row group is a task. More threads than columns need whole row groups to wait.
fn spread_over_threads(
    options: &mut ParquetOptions,
    sample: &[RecordBatch],
    columns: usize,
    context: &TaskContext,
) {
    let queues = |it: &ParquetOptions| {
        (it.maximum_parallel_row_group_writers, it.maximum_buffered_record_batches_per_stream)
    };
    let Some(batch) =
        sample.last().filter(|_| queues(options) == queues(&ParquetOptions::default()))
    else {
        return;
    };
    let bytes = batch_bytes(batch).max(1);
    let group_bytes = bytes.saturating_mul(options.max_row_group_size.div_ceil(batch.num_rows()));
    let room = match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => limit / WAITING_SHARE,
        _ => usize::MAX,
    };
    // Half as many again, since some columns take far less time than others.
    let wanted = context.session_config().target_partitions() * 3 / 2 / columns.max(1);
    let groups = wanted.min(room / group_bytes);
    let waiting = if groups > 0 { group_bytes } else { WAITING_BYTES.min(room) };
    options.maximum_parallel_row_group_writers = groups.max(1);
    options.maximum_buffered_record_batches_per_stream = (waiting / bytes).max(2);
}

/// A sink does not give out its own.
fn sorting_columns(exec: &DataSinkExec, leaves: &SchemaDescriptor) -> Option<Vec<SortingColumn>> {
    let order = exec.sort_order().as_ref()?.iter().map_while(|sort| {
        let (name, options) = (sort.expr.downcast_ref::<Column>()?.name(), sort.options?);
        let leaf = leaves.columns().iter().position(|leaf| leaf.path().parts() == [name])?;
        Some(SortingColumn {
            column_idx: leaf as i32,
            descending: options.descending,
            nulls_first: options.nulls_first,
        })
    });
    Some(order.collect::<Vec<_>>()).filter(|order| !order.is_empty())
}
