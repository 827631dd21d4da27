//! JSON lines and Arrow. DataFusion's sinks for them write an infinite number as `null`, and
//! neither an Arrow stream nor a compressed Arrow file.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType as Compression;
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::file_format::write::{
    BatchSerializer, ObjectWriterBuilder, get_writer_schema, orchestration,
};
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use object_store::ObjectStore;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::Receiver;

use crate::io::NonFiniteAsText;
use crate::io::endings::Format;

#[derive(Debug)]
pub(super) struct RecordSink {
    pub config: FileSinkConfig,
    pub format: Format,
    pub compression: Compression,
    pub level: Option<u32>,
}

#[async_trait]
impl FileSink for RecordSink {
    fn config(&self) -> &FileSinkConfig {
        &self.config
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        context: &Arc<TaskContext>,
        demux: SpawnedTask<Result<()>>,
        mut files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        if self.format == Format::Json {
            let (lines, compression, level) = (Arc::new(JsonLines), self.compression, self.level);
            return orchestration::spawn_writer_tasks_and_join(
                context,
                lines,
                compression,
                level,
                store,
                demux,
                files,
            )
            .await;
        }
        let buffer = context.session_config().options().execution.objectstore_writer_buffer_size;
        let (mut writers, mut rows) = (JoinSet::new(), 0);
        while let Some((path, batches)) = files.recv().await {
            let file = ObjectWriterBuilder::new(self.compression, &path, store.clone());
            let file = file.with_buffer_size(Some(buffer)).build()?;
            writers.spawn(write_arrow(self.format, get_writer_schema(&self.config), batches, file));
        }
        let lost = |error| DataFusionError::ExecutionJoin(Box::new(error));
        while let Some(written) = writers.join_next().await {
            rows += written.map_err(lost)??;
        }
        demux.await.map_err(lost)??;
        Ok(rows)
    }
}

async fn write_arrow(
    format: Format,
    schema: SchemaRef,
    mut batches: Receiver<RecordBatch>,
    mut file: Box<dyn AsyncWrite + Send + Unpin>,
) -> Result<u64> {
    let options =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
    let mut rows = 0;
    // The two writers share no trait that gives out their bytes.
    macro_rules! write_with {
        ($writer:ident) => {{
            let mut writer = $writer::try_new_with_options(Vec::new(), &schema, options)?;
            while let Some(batch) = batches.recv().await {
                rows += batch.num_rows() as u64;
                writer.write(&batch)?;
                file.write_all(&std::mem::take(writer.get_mut())).await?;
            }
            writer.into_inner()?
        }};
    }
    let end = match format {
        Format::ArrowStream => write_with!(StreamWriter),
        _ => write_with!(FileWriter),
    };
    file.write_all(&end).await?;
    file.shutdown().await?;
    Ok(rows)
}

struct JsonLines;

impl BatchSerializer for JsonLines {
    fn serialize(&self, batch: RecordBatch, _is_first: bool) -> Result<Bytes> {
        let builder = WriterBuilder::new().with_encoder_factory(Arc::new(NonFiniteAsText));
        let mut writer = builder.build::<_, LineDelimited>(Vec::new());
        writer.write(&batch)?;
        Ok(writer.into_inner().into())
    }
}

#[async_trait]
impl DataSink for RecordSink {
    fn schema(&self) -> &SchemaRef {
        &self.config.output_schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        FileSink::write_all(self, rows, context).await
    }
}

impl DisplayAs for RecordSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}Sink", self.format)
    }
}
