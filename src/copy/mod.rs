//! Atomic `COPY`. DataFusion's sinks finish their files even when their input fails, so they write
//! under hidden names, and the files get their real names only once everything has succeeded.

mod commit;
mod stage;
mod staging_store;

use std::sync::Arc;

use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) use commit::CommitExec;
pub(crate) use stage::StageExec;

/// Where `plan` writes, if it is a sink of files.
pub(crate) fn file_sink(plan: &Arc<dyn ExecutionPlan>) -> Option<&FileSinkConfig> {
    let sink = plan.downcast_ref::<DataSinkExec>()?.sink();
    let parquet = sink.downcast_ref::<ParquetSink>().map(FileSink::config);
    parquet
        .or_else(|| sink.downcast_ref::<CsvSink>().map(FileSink::config))
        .or_else(|| sink.downcast_ref::<JsonSink>().map(FileSink::config))
}
