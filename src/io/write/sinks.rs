//! Chooses the sink that encodes a `COPY`'s rows.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType as Compression;
use datafusion::datasource::file_format::json::{JsonFormat, JsonSink};
use datafusion::datasource::file_format::parquet::{ParquetFormat, ParquetSink};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_plan::ExecutionPlanProperties;

use pknn_udfs::geometry::geoparquet_metadata;

use super::factories::Ending;
use super::parquet_tuning::leave_open;
use super::record_sink::RecordSink;
use crate::common::Plan;
use crate::io::endings::{Format, split};

/// None unless `plan` writes files.
pub(super) fn file_sink(plan: &Plan) -> Option<&dyn FileSink> {
    let sink = plan.downcast_ref::<DataSinkExec>()?.sink();
    let parquet = sink.downcast_ref::<ParquetSink>().map(|it| it as &dyn FileSink);
    parquet
        .or_else(|| Some(sink.downcast_ref::<CsvSink>()?))
        .or_else(|| Some(sink.downcast_ref::<JsonSink>()?))
        .or_else(|| Some(sink.downcast_ref::<RecordSink>()?))
}

pub(super) fn sink_of(plan: &Plan) -> Result<&dyn FileSink> {
    file_sink(plan).ok_or_else(|| internal_datafusion_err!("{} is no file sink", plan.name()))
}

pub(super) fn is_single_file(config: &FileSinkConfig) -> bool {
    config.table_partition_cols.is_empty()
        && config.file_output_mode.single_file_output(&config.table_paths[0])
}

/// A format with all its options.
pub(super) struct Encoding {
    format: Format,
    settings: Arc<dyn FileFormat>,
    compression: Compression,
}

impl Encoding {
    /// The file's `name` supplies what `options` leave out.
    pub fn new(
        session: &dyn Session,
        factory: &Arc<dyn FileFormatFactory>,
        name: &str,
        mut options: HashMap<String, String>,
    ) -> Result<Self> {
        let (format, named) = (Format::choose(&**factory, name)?, split(name).1);
        if format == Format::Tsv {
            options.entry("format.delimiter".into()).or_insert("\t".into());
        }
        match named {
            Some(_) if format == Format::Parquet => {
                return plan_err!(
                    "Parquet is compressed inside the file, so end '{name}' in .parquet, \
                     and choose the codec with OPTIONS (compression 'gzip(6)')."
                );
            }
            Some(named) => {
                let variant = named.get_variant().to_string();
                options.entry("format.compression".into()).or_insert(variant);
            }
            None => {}
        }
        let factory = if factory.is::<Ending>() { format.factory() } else { factory.clone() };
        let mut settings = factory.create(session, &options)?;
        let is_choice = |key: &String| {
            ["compression", "encoding", "dictionary_enabled"]
                .iter()
                .any(|it| key.to_lowercase().contains(it))
        };
        if let Some(parquet) = settings.downcast_ref::<ParquetFormat>()
            && !options.keys().any(is_choice)
        {
            let mut open = parquet.options().clone();
            leave_open(&mut open);
            settings = Arc::new(ParquetFormat::new().with_options(open));
        }
        let compression = settings.compression_type().or(named);
        if named.is_some() && compression != named {
            return plan_err!("'{name}' ends in one compression, and OPTIONS names another.");
        }
        Ok(Self { format, settings, compression: compression.unwrap_or(Compression::UNCOMPRESSED) })
    }

    pub async fn plan(
        &self,
        session: &dyn Session,
        input: Plan,
        mut config: FileSinkConfig,
    ) -> Result<Plan> {
        config.file_extension = self.format.ending(self.compression);
        let order = input.output_ordering().cloned().map(Into::into);
        if let Some(parquet) = self.settings.downcast_ref::<ParquetFormat>()
            && let Some(geo) = geoparquet_metadata(config.output_schema.fields())
        {
            let mut options = parquet.options().clone();
            options.key_value_metadata.entry("geo".into()).or_insert(Some(geo));
            return ParquetFormat::new()
                .with_options(options)
                .create_writer_physical_plan(input, session, config, order)
                .await;
        }
        if matches!(self.format, Format::Parquet | Format::Csv | Format::Tsv) {
            return self.settings.create_writer_physical_plan(input, session, config, order).await;
        }
        let json = self.settings.downcast_ref::<JsonFormat>();
        let level = json.and_then(|json| json.options().compression_level);
        let sink = RecordSink { config, format: self.format, compression: self.compression, level };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), order)))
    }
}
