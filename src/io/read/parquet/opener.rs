//! Reads one version of one Parquet file, once its values are known to fit the table.

use std::collections::{HashSet, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, exec_err, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource, ParquetSource,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::functions::core::file_row_index;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use futures::future::ready;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;

use super::footer::{fetch, range_index, stored_schema, widths};
use super::large_groups::LargeGroups;
use super::reader::Reader;
use super::values::check_values;
use crate::io::read::marks::RangeIndex;
use crate::io::read::stored::{DAMAGED, StoredFile, blame};

/// A batch may take one part in this many of what a row group may.
const BATCHES_PER_GROUP: usize = 4;

#[derive(Clone)]
pub(super) struct Opener {
    pub source: ParquetSource,
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Arc<RuntimeEnv>,
    pub partitions: usize,
    pub config: Arc<FileScanConfig>,
    pub partition: usize,
    pub batch_size: usize,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let path = file.path().clone();
        let batches = stream::once(self.clone().batches(file)).try_flatten();
        let batches = AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            let batch = batch.unwrap_or_else(|_| exec_err!("{DAMAGED}"));
            batch.map_err(|error| blame(&path, &error))
        });
        Ok(ready(Ok(batches.boxed())).boxed())
    }
}

impl Opener {
    async fn batches(
        self,
        part: PartitionedFile,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let is_local = self.config.object_store_url.as_str().starts_with("file:");
        let file =
            StoredFile { store: self.store.clone(), meta: part.object_meta.clone(), is_local };
        let options = &self.source.table_parquet_options().global;
        let footer =
            fetch(&file, &*self.runtime.cache_manager.get_file_metadata_cache(), options).await?;
        let (stored, used) = (stored_schema(&footer, options)?, self.used_columns());
        let large_groups = LargeGroups::new(self.runtime.clone(), self.partitions);
        let is_used: Vec<_> = stored.fields().iter().map(|it| used.contains(it.name())).collect();
        let is_used = |column: usize| is_used.get(column) == Some(&true);
        let leaves = footer.file_metadata().schema_descr();
        for (leaf, chunk) in
            footer.row_groups().iter().take(1).flat_map(|it| it.columns().iter().enumerate())
        {
            if is_used(leaves.get_column_root_idx(leaf)) {
                large_groups.check_pages(&file, chunk).await?;
            }
        }
        let widths = widths(&footer, &stored).into_iter().enumerate().filter(|it| is_used(it.0));
        let width = widths.filter_map(|it| it.1).fold(1, |sum, width| sum + width as usize);
        let batch_size =
            (large_groups.most_bytes / BATCHES_PER_GROUP / width).clamp(1, self.batch_size);
        let reader = Reader::new(file, footer, large_groups.clone());
        let table = self.source.table_schema().file_schema();
        check_values(&reader, part.range.as_ref(), &stored, table, &used).await?;

        let source = match range_index(&reader.footer, &stored) {
            Some(index) if used.contains(&index.name) => self.with_index(&index)?,
            _ => self.source.clone(),
        };
        let source = source.with_parquet_file_reader_factory(Arc::new(reader));
        let files = source.with_batch_size(batch_size);
        let files = files.create_morselizer(self.store.clone(), &self.config, self.partition)?;
        let (mut planners, mut morsels) = (VecDeque::from([files.plan_file(part)?]), Vec::new());
        while let Some(planner) = planners.pop_front() {
            let Some(mut plan) = planner.plan()? else { continue };
            morsels.extend(plan.take_morsels());
            planners.extend(plan.take_ready_planners());
            if let Some(pending) = plan.take_pending_planner() {
                planners.push_back(pending.await?);
            }
        }
        let streams: Vec<_> = morsels.into_iter().map(|morsel| morsel.into_stream()).collect();
        Ok(stream::iter(streams).flatten().inspect(move |_| large_groups.release()).boxed())
    }

    fn used_columns(&self) -> HashSet<String> {
        let outputs = self.source.projection().into_iter().flat_map(|it| it.expr_iter());
        let columns = outputs.chain(self.source.filter()).flat_map(|expr| collect_columns(&expr));
        columns.map(|column| column.name().to_owned()).collect()
    }

    /// A source that computes the index from each row's position. It has no filter, which would
    /// take the index for a missing column.
    fn with_index(&self, index: &RangeIndex) -> Result<ParquetSource> {
        type Expr = Arc<dyn PhysicalExpr>;
        let schema = self.source.table_schema();
        let field = schema.file_schema().field_with_name(&index.name)?;
        let position = ScalarFunctionExpr::try_new(
            file_row_index(),
            vec![],
            schema.table_schema(),
            Arc::default(),
        )?;
        let offset = BinaryExpr::new(Arc::new(position), Operator::Multiply, lit(index.step));
        let value = BinaryExpr::new(Arc::new(offset), Operator::Plus, lit(index.start));
        let value: Expr =
            Arc::new(CastExpr::new_with_target_field(Arc::new(value), field.clone().into(), None));
        let replace = |expr: Expr| match expr.downcast_ref::<Column>() {
            Some(column) if column.name() == index.name => Ok(Transformed::yes(value.clone())),
            _ => Ok(Transformed::no(expr)),
        };
        let missing = || internal_datafusion_err!("a Parquet source takes any projection");
        let projection = self.source.projection().ok_or_else(missing)?.clone();
        let projection = projection.try_map_exprs(|expr| expr.transform_up(replace).data())?;
        let source = ParquetSource::new(schema.clone())
            .with_table_parquet_options(self.source.table_parquet_options().clone())
            .try_pushdown_projection(&projection)?;
        source.and_then(|it| it.downcast_ref().cloned()).ok_or_else(missing)
    }
}
