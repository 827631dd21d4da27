//! Deals a sink's rows to its files. DataFusion's own demultiplexer files a NULL under 0, and
//! lets the sink finish its files when the input fails.

use std::collections::HashMap;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::row::{RowConverter, SortField};

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::{Path, PathPart};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::encoder::Encoder;
use super::hive::folder_name;
use super::overflow::Overflow;
use super::sinks::is_single_file;
use crate::common::{batch_bytes, compacted};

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

pub(super) async fn write(
    encoder: &Encoder<'_>,
    input: SendableRecordBatchStream,
    files: Files,
) -> Result<Written> {
    /// Beside the open ones, since a file's last write and its sync take a while.
    const ENDING_FILES: usize = 4;
    let (announce, mut announced) = mpsc::channel(1);
    let config = encoder.config();
    let position = |name: &String| config.output_schema.index_of(name);
    let keys = config.table_partition_cols.iter().map(|(name, _)| position(name));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    let kept = (0..config.output_schema.fields().len())
        .filter(|at| config.keep_partition_by_columns || !keys.contains(at));
    // The encoder takes a closed channel for the end of a file, so after a failure this must outlive it.
    let mut demux = Demux {
        config,
        context: &encoder.context,
        kept: kept.collect(),
        keys,
        files,
        id: uuid::Uuid::new_v4().simple().to_string(),
        announce: Some(announce),
        open: HashMap::new(),
        most_open: encoder.open_files,
        written: Written::default(),
    };
    let announced = stream::poll_fn(move |context| announced.poll_recv(context));
    let encode = announced
        .map(|(path, batches)| encoder.write(path, batches))
        .buffer_unordered(encoder.open_files + ENDING_FILES.min(encoder.open_files))
        .try_fold(0, |rows, more| ready(Ok(rows + more)));
    let (is_whole, rows) = futures::try_join!(demux.deal(input), encode)?;
    if !is_whole || rows != demux.written.rows {
        return exec_err!("a writer of '{}' stopped early.", config.original_url);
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
    context: &'a TaskContext,
    /// The positions of the partition columns, and of those that files hold.
    keys: Vec<usize>,
    kept: Vec<usize>,
    files: Files,
    id: String,
    announce: Option<Sender<(Path, Receiver<RecordBatch>)>>,
    /// By the partition columns' values or, with none, by a number that takes turns.
    open: HashMap<Vec<u8>, OpenFile>,
    most_open: usize,
    written: Written,
}

impl Demux<'_> {
    /// False if a writer has gone, in which case the encoder knows why.
    async fn deal(&mut self, mut input: SendableRecordBatchStream) -> Result<bool> {
        let mut is_whole = true;
        if self.keys.is_empty() {
            let mut turn = 0;
            while is_whole && let Some(batch) = input.try_next().await? {
                if batch.num_rows() > 0 {
                    turn = (turn + 1) % self.most_open;
                    is_whole = self.send(turn.to_le_bytes().into(), &batch).await?;
                }
            }
        } else {
            is_whole = self.deal_to_folders(input).await?;
        }
        if self.written.paths.is_empty()
            && (is_single_file(self.config) || matches!(self.files, Files::Blank))
        {
            is_whole = self
                .send(Vec::new(), &RecordBatch::new_empty(self.config.output_schema.clone()))
                .await?;
        }
        self.open.clear();
        self.announce = None;
        Ok(is_whole)
    }

    async fn deal_to_folders(&mut self, mut input: SendableRecordBatchStream) -> Result<bool> {
        let (mut overflow, mut is_whole) = (None, true);
        while is_whole && let Some(batch) = input.try_next().await? {
            let mut others = Vec::new();
            for (key, rows) in group(&batch.project(&self.keys)?)? {
                if self.open.len() < self.most_open || self.open.contains_key(&key) {
                    is_whole &= self.send(key, &subset(&batch, rows)?).await?;
                } else {
                    others.extend(rows);
                }
            }
            if !others.is_empty() {
                others.sort_unstable();
                let others = subset(&batch, others)?;
                let overflow = match &mut overflow {
                    Some(overflow) => overflow,
                    None => overflow.insert(Overflow::new(&others, &self.keys, self.context)?),
                };
                is_whole &= overflow.add(others).await?;
            }
        }
        drop(input);
        let Some(overflow) = overflow else { return Ok(is_whole) };
        let mut sorted = overflow.finish().await?;
        while let Some(batch) = sorted.try_next().await?.filter(|_| is_whole) {
            for (key, rows) in group(&batch.project(&self.keys)?)? {
                if !self.open.contains_key(&key) {
                    self.open.clear();
                }
                is_whole &= self.send(key, &subset(&batch, rows)?).await?;
            }
        }
        Ok(is_whole)
    }

    /// `key` stands for the values of the batch's partition columns.
    async fn send(&mut self, key: Vec<u8>, batch: &RecordBatch) -> Result<bool> {
        let options = &self.context.session_config().options().execution;
        let has_room = |file: &OpenFile| {
            is_single_file(self.config)
                || (file.rows < options.soft_max_rows_per_output_file.get()
                    && matches!(self.files, Files::UpTo(bytes) if file.bytes < bytes))
        };
        if !self.open.get(&key).is_some_and(has_room) {
            // The full one ends first, or the encoder might have no room for the next.
            self.open.remove(&key);
            let path = self.path(batch.project(&self.keys)?.columns())?;
            let room = options.max_buffered_batches_per_output_file.get().div_ceil(2);
            let (batches, receiver) = mpsc::channel(room);
            self.written.paths.push(path.to_string());
            self.open.insert(key.clone(), OpenFile { batches, rows: 0, bytes: 0 });
            // If the encoder has gone, so does the receiver, and the first batch finds that out.
            if let Some(announce) = &self.announce {
                let _ = announce.send((path, receiver)).await;
            }
        }
        let (Some(file), batch) = (self.open.get_mut(&key), batch.project(&self.kept)?) else {
            return Ok(false);
        };
        file.rows += batch.num_rows();
        file.bytes += batch_bytes(&batch);
        self.written.rows += batch.num_rows() as u64;
        Ok(file.batches.send(batch).await.is_ok())
    }

    fn path(&self, keys: &[ArrayRef]) -> Result<Path> {
        let mut path = self.config.table_paths[0].prefix().clone();
        if is_single_file(self.config) {
            return Ok(path);
        }
        for ((name, _), column) in self.config.table_partition_cols.iter().zip(keys) {
            let folder = folder_name(name, column, 0)?;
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

/// `rows` are in order.
fn subset(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    match rows.len() == batch.num_rows() {
        true => Ok(batch.clone()),
        false => compacted(take_record_batch(batch, &UInt32Array::from(rows))?),
    }
}

/// The rows of each distinct key, in the order in which the keys come.
fn group(keys: &RecordBatch) -> Result<Vec<(Vec<u8>, Vec<u32>)>> {
    let fields = keys.columns().iter().map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(keys.columns())?;
    let mut groups = HashMap::<_, Vec<u32>>::new();
    for (at, key) in encoded.iter().enumerate() {
        groups.entry(key.data()).or_default().push(at as u32);
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(key, rows)| (key.to_vec(), rows)).collect();
    groups.sort_unstable_by_key(|(_, rows)| rows[0]);
    Ok(groups)
}
