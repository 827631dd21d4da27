//! An equijoin that hashes a partition's first side if that fits, and else sorts both sides and merges them.
//!
//! DataFusion has both joins, but chooses before it has seen a row, and only the merge can spill.

use std::fmt;
use std::sync::Arc;

use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::projection::ProjectionExec;

use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::batch_size::BatchSize;
use super::estimates::BYTES_PER_ENTRY;
use super::sort::SizedSortExec;
use crate::common::{Plan, compacted, estimated_rows, feed, operator_methods, statistics};

#[derive(Clone, Debug)]
pub(super) struct SpillingJoinExec {
    /// For its settings.
    join: Arc<HashJoinExec>,
    rows: Option<usize>,
    size: BatchSize,
    /// Estimates, for each side.
    widths: [usize; 2],
    sides: Vec<Plan>,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

impl SpillingJoinExec {
    /// Takes a join of two sides that are partitioned alike.
    pub fn replacing(join: &HashJoinExec, size: BatchSize, widths: [usize; 2]) -> Result<Plan> {
        let join = Arc::new(join.builder().reset_state().build()?);
        Ok(Arc::new(Self {
            rows: estimated_rows(&(join.clone() as Plan)),
            size,
            widths,
            sides: join.children().into_iter().cloned().collect(),
            metrics: ExecutionPlanMetricsSet::new(),
            properties: join.properties().clone(),
            join,
        }))
    }

    async fn start(
        self,
        partition: usize,
        [left, right]: [SendableRecordBatchStream; 2],
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory =
            MemoryConsumer::new("pknn join").with_can_spill(true).register(context.memory_pool());
        let [left_schema, right_schema] =
            [&left, &right].map(|it| EquivalenceProperties::new(it.schema()));
        let (mut left, mut held, mut fits) = (left.fuse(), Vec::new(), true);
        while fits && let Some(batch) = left.try_next().await? {
            let batch = compacted(batch)?;
            // A hash join copies its batches into one.
            let bytes =
                2 * get_record_batch_memory_size(&batch) + BYTES_PER_ENTRY * batch.num_rows();
            fits = memory.try_grow(bytes).is_ok();
            held.push((batch, if fits { bytes } else { 0 }));
        }
        let held = stream::iter(held).map(move |(batch, bytes)| {
            memory.shrink(bytes);
            Ok(batch)
        });
        let sides = [feed(left_schema, held.chain(left)), feed(right_schema, right)];
        let plan = if fits {
            let join = self.join.builder().reset_state().with_new_children(sides.into())?;
            join.with_partition_mode(PartitionMode::CollectLeft).build_exec()?
        } else {
            MetricBuilder::new(&self.metrics).counter("merged_partitions", partition).add(1);
            self.merging(sides)?
        };
        plan.execute(0, context)
    }

    fn merging(&self, [left, right]: [Plan; 2]) -> Result<Plan> {
        let join = &self.join;
        let by_keys = |side, width, keys: Vec<_>| {
            let order = LexOrdering::new(keys.into_iter().map(PhysicalSortExpr::new_default));
            let order = order.ok_or_else(|| internal_datafusion_err!("a hash join has keys"));
            order.map(|order| SizedSortExec::over(side, order, self.size, width))
        };
        let (left_keys, right_keys) = join.on.iter().cloned().unzip();
        let mut plan: Plan = Arc::new(SortMergeJoinExec::try_new(
            by_keys(left, self.widths[0], left_keys)?,
            by_keys(right, self.widths[1], right_keys)?,
            join.on.clone(),
            join.filter.clone(),
            join.join_type,
            vec![Default::default(); join.on.len()],
            join.null_equality,
        )?);
        if let Some(columns) = &join.projection {
            let schema = plan.schema();
            let column = |&at: &usize| {
                let name = schema.field(at).name();
                (Arc::new(Column::new(name, at)) as Arc<dyn PhysicalExpr>, name.clone())
            };
            plan = Arc::new(ProjectionExec::try_new(columns.iter().map(column), plan)?);
        }
        // A hash join keeps the order of its second side, and the plan may count on that.
        if let Some(order) = self.properties.output_ordering() {
            plan = SizedSortExec::over(plan, order.clone(), self.size, self.widths.iter().sum());
        }
        Ok(join.fetch().map_or(plan.clone(), |rows| Arc::new(LocalLimitExec::new(plan, rows))))
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "SpillingJoinExec for ")?;
        }
        self.join.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoinExec {
    operator_methods!(sides);

    fn name(&self) -> &str {
        "SpillingJoinExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let side = |at: usize| self.sides[at].execute(partition, context.clone());
        let (sides, metrics) =
            ([side(0)?, side(1)?], BaselineMetrics::new(&self.metrics, partition));
        let batches = stream::once(self.clone().start(partition, sides, context)).try_flatten();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(statistics(self, self.rows, args))
    }
}
