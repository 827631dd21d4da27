//! Python's tables and streams, as DataFusion's.

use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionConfig;
use pknn::standalone::batch_bytes;
use pyo3::prelude::*;

use crate::exchange::Imported;

/// The column of each row's place in its table. No function takes one with this start for a feature,
/// and the package hides any that holds this name.
pub const POSITION: &str = "__index_level_position";
/// Of the rows in one batch, on average. It keeps their offsets far within 32 bits.
const BATCH_BYTES: usize = 2 << 20;

/// How many of their rows make a batch.
pub fn rows_per_batch(batches: &[RecordBatch]) -> usize {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    (BATCH_BYTES * rows / batches.iter().map(batch_bytes).sum::<usize>().max(1)).max(1)
}

fn slices(batch: RecordBatch, most_rows: usize) -> impl Iterator<Item = RecordBatch> {
    let (rows, step) =
        (batch.num_rows(), rows_per_batch(std::slice::from_ref(&batch)).min(most_rows));
    (0..rows).step_by(step).map(move |first| batch.slice(first, step.min(rows - first)))
}

pub fn scan(table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::scan("rows", provider_as_source(table), None)?.build()
}

/// Its partitions follow each other.
pub fn in_memory(
    rows: Imported,
    has_positions: bool,
    config: &SessionConfig,
) -> Result<Arc<dyn TableProvider>> {
    let position = Field::new(POSITION, DataType::Int64, false)
        .with_metadata([("pknn.added".into(), "true".into())].into());
    let fields = rows
        .schema()
        .fields()
        .iter()
        .cloned()
        .chain(has_positions.then(|| Arc::new(position)))
        .collect::<Vec<_>>();
    let (schema, mut batches, mut count) = (Arc::new(Schema::new(fields)), Vec::new(), 0);
    for batch in rows {
        for batch in slices(batch?, config.batch_size()) {
            let (mut columns, first) = (batch.columns().to_vec(), count);
            count += batch.num_rows() as i64;
            columns.extend(
                has_positions.then(|| {
                    Arc::new(Int64Array::from_iter_values(first..count)) as Arc<dyn Array>
                }),
            );
            batches.push(RecordBatch::try_new(schema.clone(), columns)?);
        }
    }
    let mut partitions = Vec::from_iter(
        batches
            .chunks(batches.len().div_ceil(config.target_partitions()).max(1))
            .map(<[_]>::to_vec),
    );
    partitions.resize(partitions.len().max(1), Vec::new());
    Ok(Arc::new(MemTable::try_new(schema, partitions)?))
}

/// Each scan reads what a call of `open` gives.
pub fn streamed(schema: SchemaRef, open: Py<PyAny>) -> Result<Arc<dyn TableProvider>> {
    let schema = Arc::new(Schema::new(schema.fields().clone()));
    Ok(Arc::new(StreamingTable::try_new(
        schema.clone(),
        vec![Arc::new(Stream { schema, open: Arc::new(open) })],
    )?))
}

#[derive(Debug)]
struct Stream {
    schema: SchemaRef,
    open: Arc<Py<PyAny>>,
}

impl PartitionStream for Stream {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut builder = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (sender, open, schema) = (builder.tx(), self.open.clone(), self.schema.clone());
        builder.spawn_blocking(move || {
            let rows = Python::try_attach(|py| {
                open.bind(py)
                    .call0()
                    .and_then(|rows| Imported::open(&rows))
                    .map_err(|error| exec_datafusion_err!("{}", error.value(py)))
            });
            for batch in rows.ok_or_else(|| exec_datafusion_err!("Python is exiting."))?? {
                let batch = RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?;
                for batch in slices(batch, context.session_config().batch_size()) {
                    if sender.blocking_send(Ok(batch)).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        builder.build()
    }
}
