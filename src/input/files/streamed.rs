//! The formats other than Parquet, whose files are each read from start to end.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use object_store::{ObjectMeta, ObjectStore};
use pknn_udfs::TextOptions;

use super::FileTable;
use super::bytes::StoredFile;
use super::delimited::Delimited;
use super::formats::Format;
use super::merge::merge;
use super::parquet::with_marks;
use super::records::{describe_json, read_arrow, read_json};
use crate::lanes::result_batch;

#[derive(Debug)]
pub(super) struct Streamed {
    store: Arc<dyn ObjectStore>,
    format: Format,
    options: TextOptions,
}

fn blame(object: &ObjectMeta, error: &DataFusionError) -> DataFusionError {
    exec_datafusion_err!("in /{}, {}", object.location, error.find_root().message())
}

impl Streamed {
    /// Also returns the files' columns.
    pub async fn describe(
        store: Arc<dyn ObjectStore>,
        format: Format,
        objects: &[ObjectMeta],
        options: &TextOptions,
    ) -> Result<(Self, Schema)> {
        let (files, objects) = (Self { store, format, options: options.clone() }, objects.to_vec());
        let task = SpawnedTask::spawn_blocking(move || {
            files.survey(&objects).map(|schema| (files, schema))
        });
        task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
    }

    fn file(&self, object: &ObjectMeta) -> StoredFile {
        StoredFile { store: self.store.clone(), path: object.location.clone() }
    }

    fn survey(&self, objects: &[ObjectMeta]) -> Result<Schema> {
        if self.format == Format::Delimited {
            let mut columns = Vec::new();
            for object in objects {
                let survey = Delimited::open(&self.file(object), &self.options)
                    .and_then(|rows| rows.survey(&mut columns));
                survey.map_err(|error| blame(object, &error))?;
            }
            let has_rows = columns.iter().any(|(_, cells)| !cells.is_empty());
            return Ok(Schema::new(
                columns.iter().map(|(name, cells)| cells.field(name, has_rows)).collect::<Vec<_>>(),
            ));
        }
        let schemas = objects.iter().map(|object| {
            let schema = match self.format {
                Format::JsonLines => describe_json(&self.file(object), &self.options),
                _ => read_arrow(&self.file(object)).map(|batches| with_marks(&batches.schema())),
            };
            schema.map_err(|error| blame(object, &error))
        });
        merge(objects.iter().zip(schemas.collect::<Result<Vec<_>>>()?))
    }

    /// The partitions, one after another, hold the files in order.
    pub fn scan(
        self: &Arc<Self>,
        table: &FileTable,
        projection: Option<&Vec<usize>>,
        partitions: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all = table.schema.table_schema();
        let schema =
            projection.map_or(Ok(all.clone()), |columns| all.project(columns).map(Arc::new))?;
        let shares = table.files.chunks(table.files.len().div_ceil(partitions)).map(|files| {
            let (reader, table) = (self.clone(), table.schema.clone());
            Arc::new(Share { reader, files: files.into(), table, schema: schema.clone() }) as _
        });
        Ok(Arc::new(StreamingTableExec::try_new(
            schema.clone(),
            shares.collect(),
            None,
            [],
            false,
            None,
        )?))
    }
}

#[derive(Clone, Debug)]
struct Share {
    reader: Arc<Streamed>,
    files: Arc<[PartitionedFile]>,
    table: TableSchema,
    schema: SchemaRef,
}

impl Share {
    /// Stops once `send` returns false.
    fn read(
        &self,
        file: &PartitionedFile,
        batch_size: usize,
        send: impl Fn(RecordBatch) -> bool,
    ) -> Result<()> {
        let (stored, options) = (self.reader.file(&file.object_meta), &self.reader.options);
        let batches: Box<dyn Iterator<Item = Result<_>>> = match self.reader.format {
            Format::Delimited => {
                Box::new(Delimited::open(&stored, options)?.batches(&self.schema, batch_size))
            }
            Format::JsonLines => Box::new(
                read_json(&stored, options, self.schema.clone(), batch_size)?.map(|it| Ok(it?)),
            ),
            _ => Box::new(read_arrow(&stored)?.map(|it| Ok(it?))),
        };
        for batch in batches {
            let (batch, folders) = (batch?, self.table.table_partition_cols());
            let columns = self.schema.fields().iter().map(|field| {
                match (
                    folders.iter().position(|it| it.name() == field.name()),
                    batch.column_by_name(field.name()),
                ) {
                    (Some(at), _) => file.partition_values[at].to_array_of_size(batch.num_rows()),
                    (_, Some(column)) => Ok(column.clone()),
                    _ => Ok(new_null_array(field.data_type(), batch.num_rows())),
                }
            });
            if !send(result_batch(&self.schema, batch.num_rows(), columns)?) {
                break;
            }
        }
        Ok(())
    }
}

impl PartitionStream for Share {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut builder = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 1);
        let (share, sender) = (self.clone(), builder.tx());
        builder.spawn_blocking(move || {
            share.files.iter().take_while(|_| !sender.is_closed()).try_for_each(|file| {
                let send = |batch| sender.blocking_send(Ok(batch)).is_ok();
                share
                    .read(file, context.session_config().batch_size(), send)
                    .map_err(|error| blame(&file.object_meta, &error))
            })
        });
        builder.build()
    }
}
