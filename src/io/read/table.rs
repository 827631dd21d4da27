//! The table of a path. Its columns are settled when it is opened, and its files when it is scanned.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{
    DataFusionError, Result, TableReference, plan_datafusion_err, plan_err, project_schema,
};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::empty::EmptyExec;
use pknn_udfs::{Input, TextOptions};
use tokio::sync::Mutex;

use super::formats::Format;
use super::layout::{Layout, Uses};
use super::location::{Location, shown};
use super::parquet;
use super::snapshot::Snapshot;
use super::streamed::Streamed;
use crate::common::{Plan, check_nesting};

#[derive(Debug)]
pub(crate) struct FileTable {
    /// How each error starts.
    heading: String,
    format: Format,
    layout: Layout,
    /// With the start of its statement, all of whose scans must see the same files.
    latest: Mutex<(Option<SystemTime>, Arc<Snapshot>)>,
}

fn start_of(session: &dyn Session) -> Option<SystemTime> {
    session.execution_props().query_execution_start_time.map(SystemTime::from)
}

fn refusal(heading: &str, error: &DataFusionError) -> DataFusionError {
    plan_datafusion_err!("{heading}: {}", error.find_root().message())
}

impl FileTable {
    /// An error starts with `prefix`.
    pub async fn open(
        session: &dyn Session,
        prefix: &str,
        path: &str,
        options: &TextOptions,
    ) -> Result<Self> {
        Self::open_for(session, prefix, path, options, None).await
    }

    /// Leaves the files alone that none of the `uses` reads.
    pub async fn open_for(
        session: &dyn Session,
        prefix: &str,
        path: &str,
        options: &TextOptions,
        uses: Option<&Uses<'_>>,
    ) -> Result<Self> {
        let heading = format!("{prefix}cannot read '{}'", shown(path));
        let opened = async {
            let files = Snapshot::take(Location::parse(session, path)?, options.clone()).await?;
            Ok((Layout::find(session, &files, uses).await?, files))
        };
        let (layout, files) = opened.await.map_err(|error| refusal(&heading, &error))?;
        let format = files.listing.format;
        Ok(Self { heading, format, layout, latest: Mutex::new((start_of(session), files.into())) })
    }

    pub fn into_input(self, path: &str) -> Result<Input> {
        let (path, source) = (shown(path), provider_as_source(Arc::new(self)));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(path), source, None)?.build()?;
        Ok(Input { plan, path: Some(path.into()), clues: Default::default() })
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, Format::Delimited | Format::Json)
    }

    /// A view keeps its table from one statement to the next.
    async fn files_now(&self, session: &dyn Session) -> Result<Arc<Snapshot>> {
        let (mut latest, start) = (self.latest.lock().await, start_of(session));
        if start.is_none() || latest.0 != start {
            *latest = (start, Arc::new(latest.1.retake().await?));
        }
        if latest.1.listing.format != self.format {
            return plan_err!("its files are now of another format. Make the view again.");
        }
        Ok(latest.1.clone())
    }

    async fn try_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Plan> {
        let (files, table) = (self.files_now(session).await?, &self.layout.schema);
        let (parts, statistics) = self.layout.select(session, &files, filters).await?;
        let schema = project_schema(table.table_schema(), projection)?;
        check_nesting(&schema).map_err(DataFusionError::Plan)?;
        if parts.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        if self.format == Format::Parquet {
            return parquet::scan(session, &files.location, table, (parts, statistics), projection);
        }
        let reader = Streamed {
            location: files.location.clone(),
            format: self.format,
            options: files.options.clone(),
            folder_columns: table.table_partition_cols().clone(),
            schema,
            batch_size: session.config().batch_size(),
        };
        Ok(reader.scan(
            &parts,
            statistics.project(projection),
            session.config().target_partitions(),
        ))
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let folders = self.layout.schema.table_partition_cols();
        let support = |filter: &&Expr| match filter
            .column_refs()
            .iter()
            .all(|it| folders.find(it.name()).is_some())
        {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        let plan = self.try_scan(session, projection, filters).await;
        plan.map_err(|error| refusal(&self.heading, &error))
    }
}
