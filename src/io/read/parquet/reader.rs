//! The bytes and footer of one version of a file, as the Parquet decoder asks for them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{ParquetFileMetrics, ParquetFileReaderFactory};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;

use super::large_groups::LargeGroups;
use crate::io::read::stored::StoredFile;

#[derive(Clone, Debug)]
pub(super) struct Reader {
    pub file: StoredFile,
    pub footer: Arc<ParquetMetaData>,
    pub large_groups: LargeGroups,
    bytes_scanned: Count,
}

impl Reader {
    pub fn new(file: StoredFile, footer: Arc<ParquetMetaData>, large_groups: LargeGroups) -> Self {
        Self { file, footer, large_groups, bytes_scanned: Count::new() }
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|found| Ok(found?.remove(0))).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        Box::pin(async move {
            let found = self.large_groups.read(&self.file, &ranges).await;
            let found = found.map_err(|error| ParquetError::External(error.into()))?;
            self.bytes_scanned.add(found.iter().map(Bytes::len).sum());
            Ok(found)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        ready(Ok(self.footer.clone())).boxed()
    }
}

impl ParquetFileReaderFactory for Reader {
    fn create_reader(
        &self,
        partition: usize,
        _: PartitionedFile,
        _: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        let metrics = ParquetFileMetrics::new(partition, self.file.path().as_ref(), metrics);
        Ok(Box::new(Self { bytes_scanned: metrics.bytes_scanned, ..self.clone() }))
    }
}
