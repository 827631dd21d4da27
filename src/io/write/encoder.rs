//! Turns batches into one file after another, within a share of the memory limit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::file_format::write::get_writer_schema;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::sync::mpsc::{self, Receiver};

use super::parquet_file::ParquetEncoder;
use super::parquet_tuning::tune;
use super::sinks::{is_single_file, sink_of};
use crate::common::{Plan, memory_limit, with_config};

/// Of the memory limit, for the rows that Parquet files hold. Their buffers take as much again.
const ROWS_SHARE: usize = 8;
/// With less each, fewer files are open at once.
const ROWS_BYTES_PER_FILE: usize = 4 << 20;
const MOST_OPEN_FILES: usize = 64;
/// A file's parts that are on their way. One more is being filled.
const PARTS_AT_ONCE: usize = 2;

pub(super) struct Encoder<'a> {
    sink: &'a dyn FileSink,
    /// In place of the sink.
    parquet: Option<ParquetEncoder>,
    store: Arc<dyn ObjectStore>,
    pub context: Arc<TaskContext>,
    /// How many files may take rows at once.
    pub open_files: usize,
}

impl<'a> Encoder<'a> {
    /// `plan` is a file sink. Gives back its `rows`, of which it may have read the first.
    pub async fn new(
        plan: &'a Plan,
        mut rows: SendableRecordBatchStream,
        (store, part_bytes): (Arc<dyn ObjectStore>, Option<usize>),
        context: &TaskContext,
    ) -> Result<(Self, SendableRecordBatchStream)> {
        let (sink, mut config) = (sink_of(plan)?, context.session_config().clone());
        let (pool, threads) = (context.memory_pool(), config.target_partitions());
        let execution = &mut config.options_mut().execution;
        let part_bytes = part_bytes.unwrap_or(execution.objectstore_writer_buffer_size);
        execution.objectstore_writer_buffer_size = part_bytes;

        let bytes = memory_limit(&**pool) / ROWS_SHARE;
        let wanted = match sink.config() {
            config if is_single_file(config) => 1,
            config if config.table_partition_cols.is_empty() => {
                execution.minimum_parallel_output_files.get()
            }
            _ => MOST_OPEN_FILES,
        };
        let open_files =
            (bytes / ROWS_BYTES_PER_FILE.max(part_bytes * (PARTS_AT_ONCE + 1))).clamp(1, wanted);

        let mut parquet = None;
        if let Some(exec) = plan.downcast_ref::<DataSinkExec>()
            && let Some(own) = (exec.sink() as &dyn DataSink).downcast_ref::<ParquetSink>()
        {
            let (schema, mut options) =
                (get_writer_schema(sink.config()), own.parquet_options().clone());
            // Only the sink itself knows what to make of these.
            if options.crypto == Default::default()
                && !options.global.content_defined_chunking.enabled
            {
                rows = tune(&mut options, &schema, rows).await?;
                let share = [bytes / open_files, threads];
                parquet = Some(ParquetEncoder::new(exec, schema, options, share, pool.clone())?);
            }
        }
        Ok((
            Self {
                sink,
                parquet,
                store,
                context: Arc::new(with_config(context, config)),
                open_files,
            },
            rows,
        ))
    }

    pub fn config(&self) -> &'a FileSinkConfig {
        self.sink.config()
    }

    /// Takes a closed channel for the end of the file. Returns the count of rows.
    pub async fn write(&self, path: Path, batches: Receiver<RecordBatch>) -> Result<u64> {
        if let Some(parquet) = &self.parquet {
            let part_bytes =
                self.context.session_config().options().execution.objectstore_writer_buffer_size;
            let file = BufWriter::with_capacity(self.store.clone(), path, part_bytes);
            return parquet.write(batches, file.with_max_concurrency(PARTS_AT_ONCE)).await;
        }
        // A sink keeps the buffers of all its files until the last has ended, so each is given one.
        let (announce, file) = mpsc::unbounded_channel();
        let _ = announce.send((path, batches));
        drop(announce);
        let nothing = SpawnedTask::spawn(async { Ok(()) });
        self.sink
            .spawn_writer_tasks_and_join(&self.context, nothing, file, self.store.clone())
            .await
    }
}
