//! Finds out where a sink writes.

use std::sync::Arc;

use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::FileSink;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

pub(crate) struct Target {
    pub url: ListingTableUrl,
    /// True of a folder of Parquet files. Other formats lose options on the way to a worker.
    pub suits_many_writers: bool,
}

impl Target {
    /// None unless `plan` is a sink of files.
    pub fn of(plan: &Arc<dyn ExecutionPlan>) -> Option<Self> {
        let sink = plan.downcast_ref::<DataSinkExec>()?.sink();
        if let Some(config) = sink.downcast_ref::<ParquetSink>().map(FileSink::config) {
            let url = config.table_paths.first()?.clone();
            return Some(Self {
                suits_many_writers: !config.file_output_mode.single_file_output(&url),
                url,
            });
        }
        let csv = sink.downcast_ref::<CsvSink>().map(FileSink::config);
        let url = match csv.or_else(|| sink.downcast_ref::<JsonSink>().map(FileSink::config)) {
            Some(config) => config.table_paths.first()?.clone(),
            None => {
                // The Arrow sink's type is private, so only its description says.
                let description =
                    std::fmt::from_fn(|f| sink.fmt_as(DisplayFormatType::TreeRender, f))
                        .to_string();
                ListingTableUrl::parse(description.strip_prefix("format: arrow\nfile=")?).ok()?
            }
        };
        Some(Self { url, suits_many_writers: false })
    }
}
