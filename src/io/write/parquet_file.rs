//! Encodes a Parquet file, each row group as a task of its own.
//!
//! DataFusion's sink counts a row group only in rows, and so holds gigabytes of embeddings.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::physical_expr::expressions::Column;
use object_store::buffered::BufWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
    compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{self, Receiver, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::common::{batch_bytes, slices};

/// Of a row group's rows, before they are encoded. Smaller ones are worth having only one of at a time.
const LEAST_GROUP_BYTES: usize = 8 << 20;
const MOST_GROUP_BYTES: usize = 128 << 20;

pub(super) struct ParquetEncoder {
    schema: SchemaRef,
    options: ArrowWriterOptions,
    group_rows: usize,
    group_bytes: usize,
    groups_at_once: usize,
    pool: Arc<dyn MemoryPool>,
}

/// A row group that is being encoded.
struct Group<'a> {
    chunks: SpawnedTask<Result<Vec<ArrowColumnChunk>>>,
    _memory: Arc<MemoryReservation>,
    _turn: SemaphorePermit<'a>,
}

/// The one that takes rows.
struct OpenGroup {
    batches: UnboundedSender<RecordBatch>,
    rows: usize,
    memory: Arc<MemoryReservation>,
}

impl ParquetEncoder {
    /// Each file holds about `bytes` of rows, and uses up to so many `threads`.
    pub fn new(
        exec: &DataSinkExec,
        schema: SchemaRef,
        mut options: TableParquetOptions,
        [bytes, threads]: [usize; 2],
        pool: Arc<dyn MemoryPool>,
    ) -> Result<Self> {
        let skips_schema = std::mem::replace(&mut options.global.skip_arrow_metadata, true);
        // Readers that know nothing of Arrow look here.
        for (key, value) in schema.metadata() {
            options.key_value_metadata.entry(key.clone()).or_insert_with(|| Some(value.clone()));
        }
        let order = sorting_columns(exec, &ArrowSchemaConverter::new().convert(&schema)?);
        let properties =
            WriterPropertiesBuilder::try_from(&options)?.set_sorting_columns(order).build();
        // One more is being written out.
        let wanted = if options.global.allow_single_file_parallelism { threads + 1 } else { 1 };
        let groups_at_once = (bytes / LEAST_GROUP_BYTES).clamp(1, wanted);
        let most_bytes = properties.max_row_group_bytes().unwrap_or(MOST_GROUP_BYTES);
        Ok(Self {
            schema,
            group_rows: properties.max_row_group_row_count().unwrap_or(usize::MAX),
            group_bytes: (bytes / groups_at_once).min(most_bytes).max(1),
            groups_at_once,
            options: ArrowWriterOptions::new()
                .with_properties(properties)
                .with_skip_arrow_metadata(skips_schema),
            pool,
        })
    }

    /// Returns the count of rows.
    pub async fn write(&self, batches: Receiver<RecordBatch>, file: BufWriter) -> Result<u64> {
        let writer = ArrowWriter::try_new_with_options(
            Vec::new(),
            self.schema.clone(),
            self.options.clone(),
        )?;
        let (writer, factory) = writer.into_serialized_writer()?;
        let turns = Semaphore::new(self.groups_at_once);
        let (begun, groups) = mpsc::unbounded_channel();
        let ((), rows) = futures::try_join!(
            self.deal(batches, factory, &turns, begun),
            append(groups, writer, file)
        )?;
        Ok(rows)
    }

    async fn deal<'a>(
        &self,
        mut batches: Receiver<RecordBatch>,
        factory: ArrowRowGroupWriterFactory,
        turns: &'a Semaphore,
        begun: UnboundedSender<Group<'a>>,
    ) -> Result<()> {
        let (mut open, mut count) = (None, 0);
        while let Some(batch) = batches.recv().await {
            let rows =
                batch.num_rows().div_ceil(batch_bytes(&batch).div_ceil(self.group_bytes).max(1));
            for mut rest in slices(batch, rows.max(1)) {
                while rest.num_rows() > 0 {
                    let group = match &mut open {
                        Some(group) => group,
                        None => {
                            let turn = turns.acquire().await.map_err(std::io::Error::other)?;
                            let (own, group) =
                                self.begin(factory.create_column_writers(count)?, turn);
                            // If either end of a channel has gone, `append` knows why.
                            let _ = begun.send(group);
                            count += 1;
                            open.insert(own)
                        }
                    };
                    let taken = rest.slice(0, rest.num_rows().min(self.group_rows - group.rows));
                    rest = rest.slice(taken.num_rows(), rest.num_rows() - taken.num_rows());
                    group.rows += taken.num_rows();
                    group.memory.grow(batch_bytes(&taken));
                    let _ = group.batches.send(taken);
                    open.take_if(|it| {
                        it.rows == self.group_rows || it.memory.size() >= self.group_bytes
                    });
                }
            }
        }
        Ok(())
    }

    fn begin<'a>(
        &self,
        columns: Vec<ArrowColumnWriter>,
        turn: SemaphorePermit<'a>,
    ) -> (OpenGroup, Group<'a>) {
        let (batches, waiting) = mpsc::unbounded_channel();
        let memory = Arc::new(MemoryConsumer::new("pknn row group").register(&self.pool));
        let chunks = SpawnedTask::spawn(encode(self.schema.clone(), columns, waiting));
        (
            OpenGroup { batches, rows: 0, memory: memory.clone() },
            Group { chunks, _memory: memory, _turn: turn },
        )
    }
}

async fn encode(
    schema: SchemaRef,
    mut columns: Vec<ArrowColumnWriter>,
    mut batches: UnboundedReceiver<RecordBatch>,
) -> Result<Vec<ArrowColumnChunk>> {
    while let Some(batch) = batches.recv().await {
        let mut writers = columns.iter_mut();
        for (field, array) in schema.fields().iter().zip(batch.columns()) {
            for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        // Or a long queue would keep the task that fills the others' from its turn.
        tokio::task::yield_now().await;
    }
    Ok(columns.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?)
}

async fn append(
    mut groups: UnboundedReceiver<Group<'_>>,
    mut writer: SerializedFileWriter<Vec<u8>>,
    mut file: BufWriter,
) -> Result<u64> {
    let mut rows = 0;
    while let Some(group) = groups.recv().await {
        let chunks =
            group.chunks.await.map_err(|it| DataFusionError::ExecutionJoin(Box::new(it)))??;
        // With what the writer itself still holds.
        let bytes: u64 = chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
        writer.inner_mut().reserve(bytes as usize + (16 << 10));
        let mut row_group = writer.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
        rows += row_group.close()?.num_rows() as u64;
        file.put(std::mem::take(writer.inner_mut()).into()).await?;
    }
    file.put(writer.into_inner()?.into()).await?;
    file.shutdown().await?;
    Ok(rows)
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
