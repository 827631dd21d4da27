//! Python's tables and streams, as DataFusion's.

use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::datasource::MemTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionConfig;
use pyo3::prelude::*;

use crate::exchange::Imported;

/// The column of each row's place in its table. No function takes one with this start for a feature,
/// and the package hides any that holds this name.
pub const POSITION: &str = "__index_level_position";
const BATCH_BYTES: usize = 2 << 20;

fn slices(batch: RecordBatch, most_rows: usize) -> Result<impl Iterator<Item = RecordBatch>> {
    let bytes = batch
        .columns()
        .iter()
        .map(|column| column.to_data().get_slice_memory_size())
        .sum::<Result<usize, _>>()?;
    let rows = batch.num_rows();
    let step = (BATCH_BYTES * rows / bytes.max(1)).clamp(1, most_rows);
    Ok((0..rows).step_by(step).map(move |first| batch.slice(first, step.min(rows - first))))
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
        for batch in slices(batch?, config.batch_size())? {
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
                for batch in slices(batch, context.session_config().batch_size())? {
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
