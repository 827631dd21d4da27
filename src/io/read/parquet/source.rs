//! DataFusion's Parquet source, with each file opened by our [`Opener`].

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::{
    FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use object_store::ObjectStore;

use super::opener::Opener;

type Source = Arc<dyn FileSource>;

#[derive(Clone)]
pub(super) struct CheckedSource {
    /// A [`ParquetSource`].
    pub inner: Source,
    runtime: Arc<RuntimeEnv>,
    /// The store of a URL with a query string, which no registry holds.
    pub link: Option<Arc<dyn ObjectStore>>,
    batch_size: usize,
}

impl CheckedSource {
    pub fn new(inner: Source, runtime: &RuntimeEnv, link: Option<Arc<dyn ObjectStore>>) -> Self {
        // A scan sets the batch size before it opens a file.
        Self { inner, runtime: Arc::new(runtime.clone()), link, batch_size: 1 }
    }

    fn around(&self, inner: Source) -> Source {
        Arc::new(Self { inner, ..self.clone() })
    }
}

impl FileSource for CheckedSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let source = self.inner.downcast_ref::<ParquetSource>();
        let source = source.ok_or_else(|| internal_datafusion_err!("no Parquet source"))?;
        // The list of files stays behind, since every partition has an opener.
        let settings =
            FileScanConfigBuilder::new(config.object_store_url.clone(), self.inner.clone())
                .with_limit(config.limit)
                .with_preserve_order(config.preserve_order);
        Ok(Arc::new(Opener {
            source: source.clone(),
            store: self.link.clone().unwrap_or(store),
            runtime: self.runtime.clone(),
            partitions: config.file_groups.len(),
            config: Arc::new(settings.build()),
            partition,
            batch_size: self.batch_size,
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Source {
        Arc::new(Self { batch_size, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_extra(style, f)
    }

    /// A filter only prunes here, since it cannot see a pandas index. The operator above applies it.
    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Source>> {
        let unapplied = vec![PushedDown::No; filters.len()];
        let inner = self.inner.try_pushdown_filters(filters, config)?.updated_node;
        let updated_node = inner.map(|inner| self.around(inner));
        Ok(FilterPushdownPropagation { filters: unapplied, updated_node })
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Source>> {
        Ok(self.inner.try_pushdown_sort(order, properties)?.map(|inner| self.around(inner)))
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> Result<Option<Source>> {
        Ok(self.inner.try_pushdown_projection(projection)?.map(|inner| self.around(inner)))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }
}
