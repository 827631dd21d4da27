//! Parquet, which DataFusion decodes.

mod footer;
mod large_groups;
mod opener;
mod ranges;
mod reader;
mod source;
#[cfg(feature = "distributed")]
mod transfer;
mod values;

use std::sync::Arc;

use datafusion::catalog::Session;

use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;

use self::source::CheckedSource;
use super::location::Location;
use crate::common::Plan;

pub(super) use self::footer::describe;
pub(crate) use self::ranges::with_earlier_cuts;
#[cfg(feature = "distributed")]
pub(crate) use self::transfer::ParquetScan;

pub(super) fn scan(
    session: &dyn Session,
    location: &Location,
    schema: &TableSchema,
    (files, statistics): (Vec<PartitionedFile>, Statistics),
    projection: Option<&Vec<usize>>,
) -> Result<Plan> {
    let options = session.default_table_options().parquet;
    let plain = ParquetSource::new(schema.clone()).with_table_parquet_options(options);
    let link = location.is_link().then(|| location.store.clone());
    let source = CheckedSource::new(Arc::new(plain), session.runtime_env(), link);

    let config = FileScanConfigBuilder::new(location.url.object_store(), Arc::new(source))
        .with_file_group(FileGroup::new(files))
        .with_statistics(statistics)
        .with_projection_indices(projection.cloned())?;
    Ok(DataSourceExec::from_data_source(config.build()))
}
