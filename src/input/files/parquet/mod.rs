//! Parquet, which DataFusion decodes.

mod footer;
mod opener;
mod reader;
mod source;
mod transfer;
mod values;

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_plan::ExecutionPlan;

pub(super) use self::footer::describe;
use self::source::CheckedSource;
pub(crate) use self::transfer::ParquetScan;
use super::location::Location;

pub(super) fn scan(
    session: &dyn Session,
    location: &Location,
    schema: &TableSchema,
    (files, rows): (Vec<PartitionedFile>, usize),
    projection: Option<&Vec<usize>>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let options = session.default_table_options().parquet;
    let plain = ParquetSource::new(schema.clone()).with_table_parquet_options(options);
    let link = location.is_link().then(|| location.store.clone());
    let source = CheckedSource::new(Arc::new(plain), session.runtime_env(), link);
    let statistics =
        Statistics::new_unknown(schema.table_schema()).with_num_rows(Precision::Inexact(rows));
    let config = FileScanConfigBuilder::new(location.url.object_store(), Arc::new(source))
        .with_file_group(FileGroup::new(files))
        .with_statistics(statistics)
        .with_projection_indices(projection.cloned())?;
    Ok(DataSourceExec::from_data_source(config.build()))
}
