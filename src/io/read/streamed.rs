//! Scans the formats other than Parquet, whose files are each read from start to end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use pknn_udfs::TextOptions;

use super::exact::widen;
use super::formats::Format;
use super::ipc;
use super::location::Location;
use super::stored::{DAMAGED, blame};
use super::text::{Delimited, read_json};
use crate::common::{Helpers, Plan, result_batch};

#[derive(Debug)]
pub(super) struct Streamed {
    pub location: Location,
    pub format: Format,
    pub options: TextOptions,
    pub folder_columns: Fields,
    /// The columns that are read.
    pub schema: SchemaRef,
    /// The session's. A reader may ask for smaller batches in case rows are wide, but pieces are small anyway.
    pub batch_size: usize,
}

impl Streamed {
    /// The partitions, one after another, hold the files in order.
    pub fn scan(self, files: &[PartitionedFile], partitions: usize) -> Result<Plan> {
        let (reader, shares) = (Arc::new(self), files.chunks(files.len().div_ceil(partitions)));
        let count = shares.len();
        let share = |files: &[_]| Share { reader: reader.clone(), files: files.into(), count };
        let shares = shares.map(|files| Arc::new(share(files)) as _).collect();
        let schema = reader.schema.clone();
        Ok(Arc::new(StreamingTableExec::try_new(schema, shares, None, [], false, None)?))
    }

    /// Stops once `send` returns false.
    fn read(
        &self,
        file: &PartitionedFile,
        helpers: Helpers,
        send: impl Fn(RecordBatch) -> bool,
    ) -> Result<()> {
        let (stored, options) = (self.location.file(&file.object_meta), &self.options);
        let batches: Box<dyn Iterator<Item = Result<_>>> = match self.format {
            Format::Delimited => {
                Box::new(Delimited::open(&stored, options)?.batches(&self.schema, helpers))
            }
            Format::Json => Box::new(read_json(&stored, options, self.schema.clone(), helpers)?),
            _ => Box::new(ipc::read(&stored)?),
        };
        for batch in batches {
            let batch = batch?;
            let columns = self.schema.fields().iter().map(|field| {
                match (self.folder_columns.find(field.name()), batch.column_by_name(field.name())) {
                    (Some((at, _)), _) => {
                        file.partition_values[at].to_array_of_size(batch.num_rows())
                    }
                    (_, Some(column)) => widen(column, field),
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

#[derive(Clone, Debug)]
struct Share {
    reader: Arc<Streamed>,
    files: Arc<[PartitionedFile]>,
    /// Of all the shares.
    count: usize,
}

impl PartitionStream for Share {
    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut builder = RecordBatchReceiverStreamBuilder::new(self.schema().clone(), 1);
        let (Self { reader, files, count }, sender) = (self.clone(), builder.tx());

        let helpers =
            Helpers { threads: context.session_config().target_partitions(), callers: count };

        builder.spawn_blocking(move || {
            files.iter().take_while(|_| !sender.is_closed()).try_for_each(|file| {
                let send = |batch: RecordBatch| {
                    let (rows, step) = (batch.num_rows(), reader.batch_size);
                    let mut parts =
                        (0..rows).step_by(step).map(|at| batch.slice(at, step.min(rows - at)));
                    parts.all(|part| sender.blocking_send(Ok(part)).is_ok())
                };
                let read = || reader.read(file, helpers, send);
                let outcome = catch_unwind(AssertUnwindSafe(read));
                let outcome = outcome.unwrap_or_else(|_| exec_err!("{DAMAGED}"));
                outcome.map_err(|error| blame(file.path(), &error))
            })
        });
        builder.build()
    }
}
