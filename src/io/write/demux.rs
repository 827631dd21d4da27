//! Deals a sink's rows to its files. DataFusion's own demultiplexer files a NULL under 0, and
//! lets the sink finish its files when the input fails.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::row::{RowConverter, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::config::ExecutionOptions;
use datafusion::datasource::file_format::write::get_writer_schema;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::path::{Path, PathPart};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedSender};

use super::hive::folder_name;
use crate::common::bytes_of;

/// How the name of a folder's file with no rows starts. It is there only to hold the columns.
pub(super) const BLANK: &str = "no-rows-";

/// What a sink has staged.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Written {
    pub rows: u64,
    pub paths: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Files {
    /// A new file begins once one has taken this many bytes of rows.
    UpTo(usize),
    Blank,
}

pub(super) fn is_single_file(config: &FileSinkConfig) -> bool {
    config.table_partition_cols.is_empty()
        && config.file_output_mode.single_file_output(&config.table_paths[0])
}

pub(super) async fn write(
    sink: &dyn FileSink,
    input: SendableRecordBatchStream,
    files: Files,
    store: Arc<dyn ObjectStore>,
    context: &Arc<TaskContext>,
) -> Result<Written> {
    let (announce, announced) = mpsc::unbounded_channel();
    // The sink takes a closed channel for the end of a file, so after a failure this must outlive it.
    let mut demux = Demux {
        config: sink.config(),
        options: &context.session_config().options().execution,
        files,
        id: uuid::Uuid::new_v4().simple().to_string(),
        announce: Some(announce),
        open: HashMap::new(),
        written: Written::default(),
    };
    let nothing = SpawnedTask::spawn(async { Ok(()) });
    let encode = sink.spawn_writer_tasks_and_join(context, nothing, announced, store);
    let (is_whole, rows) = futures::try_join!(demux.deal(input), encode)?;
    if !is_whole || rows != demux.written.rows {
        return exec_err!("a writer of '{}' stopped early.", sink.config().original_url);
    }
    Ok(demux.written)
}

struct OpenFile {
    batches: Sender<RecordBatch>,
    rows: usize,
    bytes: usize,
}

struct Demux<'a> {
    config: &'a FileSinkConfig,
    options: &'a ExecutionOptions,
    files: Files,
    id: String,
    announce: Option<UnboundedSender<(Path, Receiver<RecordBatch>)>>,
    /// By the partition columns' values or, with none, by a number that takes turns.
    open: HashMap<Vec<u8>, OpenFile>,
    written: Written,
}

impl Demux<'_> {
    /// False if a writer has gone, in which case the sink knows why.
    async fn deal(&mut self, mut input: SendableRecordBatchStream) -> Result<bool> {
        let (config, schema) = (self.config, get_writer_schema(self.config));
        let position = |name: &String| config.output_schema.index_of(name);
        let keys = config.table_partition_cols.iter().map(|(name, _)| position(name));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let kept: Vec<_> = (0..config.output_schema.fields().len())
            .filter(|at| config.keep_partition_by_columns || !keys.contains(at))
            .collect();
        let is_single = is_single_file(config);
        let turns = if is_single { 1 } else { self.options.minimum_parallel_output_files.get() };

        let (mut turn, mut is_whole) = (0, true);
        while is_whole && let Some(batch) = input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let (keys, batch) = (batch.project(&keys)?, batch.project(&kept)?);
            if keys.num_columns() == 0 {
                turn = (turn + 1) % turns;
                is_whole = self.send(turn.to_le_bytes().into(), &[], 0, batch).await?;
                continue;
            }
            for (key, rows) in group(keys.columns())? {
                let first = rows[0] as usize;
                let share = match rows.len() == batch.num_rows() {
                    true => batch.clone(),
                    false => take_record_batch(&batch, &UInt32Array::from(rows))?,
                };
                is_whole &= self.send(key, keys.columns(), first, share).await?;
            }
        }
        if self.open.is_empty() && (is_single || matches!(self.files, Files::Blank)) {
            is_whole = self.send(Vec::new(), &[], 0, RecordBatch::new_empty(schema)).await?;
        }
        self.open.clear();
        self.announce = None;
        Ok(is_whole)
    }

    /// `row` of `keys` holds the values that `key` stands for.
    async fn send(
        &mut self,
        key: Vec<u8>,
        keys: &[ArrayRef],
        row: usize,
        batch: RecordBatch,
    ) -> Result<bool> {
        let has_room = |file: &OpenFile| {
            is_single_file(self.config)
                || (file.rows < self.options.soft_max_rows_per_output_file.get()
                    && matches!(self.files, Files::UpTo(bytes) if file.bytes < bytes))
        };
        if !self.open.get(&key).is_some_and(has_room) {
            let file = self.start(self.path(keys, row)?);
            self.open.insert(key.clone(), file);
        }
        let Some(file) = self.open.get_mut(&key) else { return Ok(false) };
        file.rows += batch.num_rows();
        file.bytes += batch.columns().iter().map(bytes_of).sum::<usize>();
        self.written.rows += batch.num_rows() as u64;
        Ok(file.batches.send(batch).await.is_ok())
    }

    fn start(&mut self, path: Path) -> OpenFile {
        let room = self.options.max_buffered_batches_per_output_file.get().div_ceil(2);
        let (batches, receiver) = mpsc::channel(room);
        self.written.paths.push(path.to_string());
        // If the sink has gone, so does the receiver, and the first batch finds that out.
        let _ = self.announce.as_ref().map(|announce| announce.send((path, receiver)));
        OpenFile { batches, rows: 0, bytes: 0 }
    }

    fn path(&self, keys: &[ArrayRef], row: usize) -> Result<Path> {
        let mut path = self.config.table_paths[0].prefix().clone();
        if is_single_file(self.config) {
            return Ok(path);
        }
        for ((name, _), column) in self.config.table_partition_cols.iter().zip(keys) {
            let folder = folder_name(name, column, row)?;
            // Joining plain text would escape it a second time.
            let folder =
                PathPart::parse(&folder).map_err(|error| exec_datafusion_err!("{error}"))?;
            path = path.join(folder);
        }
        let start = if matches!(self.files, Files::Blank) { BLANK } else { "" };
        let (number, ending) = (self.written.paths.len(), &self.config.file_extension);
        Ok(path.join(format!("{start}{}_{number}.{}", self.id, ending.trim_start_matches('.'))))
    }
}

/// The rows of each distinct key.
fn group(keys: &[ArrayRef]) -> Result<Vec<(Vec<u8>, Vec<u32>)>> {
    let fields = keys.iter().map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(keys)?;
    let mut groups = HashMap::<_, Vec<u32>>::new();
    for (at, key) in encoded.iter().enumerate() {
        groups.entry(key.data()).or_default().push(at as u32);
    }
    Ok(groups.into_iter().map(|(key, rows)| (key.to_vec(), rows)).collect())
}
