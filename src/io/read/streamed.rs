//! Scans the formats other than Parquet, whose files are each read from start to end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::{Result, Statistics, exec_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties, StatisticsArgs};
use pknn_udfs::TextOptions;

use super::exact::widen;
use super::formats::Format;
use super::location::Location;
use super::stored::{DAMAGED, blame};
use super::text::{Allowance, Delimited, read_json};
use super::{ipc, npy};
use crate::common::{
    Helpers, Plan, displayed_by_name, operator_methods, properties, result_batch, slices,
    statistics,
};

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
    pub fn scan(
        self,
        files: &[PartitionedFile],
        statistics: Statistics,
        partitions: usize,
    ) -> Plan {
        let shares: Vec<_> =
            files.chunks(files.len().div_ceil(partitions)).map(Arc::from).collect();
        // Only as many of an Arrow file's rows are counted as tell some from none.
        let statistics = if self.format == Format::Arrow {
            Statistics::new_unknown(&self.schema)
        } else {
            statistics
        };
        let properties = PlanProperties::clone(&properties(self.schema.clone(), shares.len()));
        let properties = Arc::new(properties.with_emission_type(EmissionType::Incremental));
        Arc::new(FileStreamExec {
            reader: Arc::new(self),
            shares,
            statistics: Arc::new(statistics),
            properties,
        })
    }

    /// Stops once `send` returns false.
    fn read(
        &self,
        file: &PartitionedFile,
        allowance: Allowance,
        send: impl Fn(RecordBatch) -> bool,
    ) -> Result<()> {
        let (stored, options) = (self.location.file(&file.object_meta), &self.options);
        let batches: Box<dyn Iterator<Item = Result<_>>> = match self.format {
            Format::Delimited => {
                Box::new(Delimited::open(&stored, options, allowance)?.batches(&self.schema))
            }
            Format::Json => Box::new(read_json(&stored, options, self.schema.clone(), allowance)?),
            Format::Npy => Box::new(npy::read(&stored)?),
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
struct FileStreamExec {
    reader: Arc<Streamed>,
    /// Each partition's files.
    shares: Vec<Arc<[PartitionedFile]>>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
}

displayed_by_name!(FileStreamExec);

impl ExecutionPlan for FileStreamExec {
    operator_methods!();

    fn name(&self) -> &str {
        "FileStreamExec"
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(match args.partition() {
            None => self.statistics.clone(),
            Some(_) => statistics(self, self.statistics.num_rows.get_value().copied(), args),
        })
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut builder = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let (reader, files, sender) =
            (self.reader.clone(), self.shares[partition].clone(), builder.tx());
        let helpers = Helpers {
            threads: context.session_config().target_partitions(),
            callers: self.shares.len(),
        };
        let allowance = Allowance::new(helpers, &**context.memory_pool());
        builder.spawn_blocking(move || {
            files.iter().take_while(|_| !sender.is_closed()).try_for_each(|file| {
                let send = |batch| {
                    slices(batch, reader.batch_size).all(|it| sender.blocking_send(Ok(it)).is_ok())
                };
                let read = || reader.read(file, allowance, send);
                let outcome = catch_unwind(AssertUnwindSafe(read));
                let outcome = outcome.unwrap_or_else(|_| exec_err!("{DAMAGED}"));
                outcome.map_err(|error| blame(file.path(), &error))
            })
        });
        Ok(make_cooperative(builder.build()))
    }
}
