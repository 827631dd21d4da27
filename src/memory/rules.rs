//! Changes a physical plan so that it can finish within a memory limit.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use datafusion::physical_plan::windows::WindowAggExec;

use super::batch_size::{BatchSize, BatchSizeExec};
use super::estimates::Estimates;
use super::join::SpillingJoinExec;
use super::sort::SizedSortExec;
use super::window::CountedWindowExec;
use crate::common::Plan;
use crate::runtime::is_plain_scan;

/// A hash join whose table may not fit, and that a merge join could stand in for.
fn large_join<'a>(
    plan: &'a Plan,
    estimates: &Estimates,
    options: &ConfigOptions,
) -> Option<&'a HashJoinExec> {
    let join = plan.downcast_ref::<HashJoinExec>()?;
    let may_merge = options.optimizer.repartition_joins && !join.null_aware;
    (may_merge && !estimates.is_small(join.left())).then_some(join)
}

/// A sort whose rows may not fit.
fn large_sort<'a>(plan: &'a Plan, estimates: &Estimates) -> Option<&'a SortExec> {
    let sort = plan.downcast_ref::<SortExec>()?;
    let partitions = sort.input().output_partitioning().partition_count();
    (!estimates.is_small(plan) && (sort.preserve_partitioning() || partitions == 1)).then_some(sort)
}

/// A table that all partitions share cannot spill, so only a small one may be shared.
#[derive(Debug)]
pub(super) struct PartitionLargeJoins {
    pub limit: usize,
}

impl PartitionLargeJoins {
    pub const NAME: &str = "pknn_partition_large_joins";
}

impl PhysicalOptimizerRule for PartitionLargeJoins {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let estimates = Estimates::of(&plan, self.limit);
        plan.transform_up(|plan| {
            let join = large_join(&plan, &estimates, options);
            Ok(match join.filter(|join| *join.partition_mode() == PartitionMode::CollectLeft) {
                Some(join) => Transformed::yes(
                    join.builder().with_partition_mode(PartitionMode::Partitioned).build_exec()?,
                ),
                None => Transformed::no(plan),
            })
        })
        .data()
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Comes after DataFusion's rules, which know nothing of the operators that it adds.
#[derive(Debug)]
pub(super) struct FitInMemory {
    pub limit: usize,
}

impl FitInMemory {
    pub const NAME: &str = "pknn_fit_in_memory";
}

impl PhysicalOptimizerRule for FitInMemory {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let (estimates, mut widest, mut merges) = (Estimates::of(&plan, self.limit), 1, 0);
        plan.apply(|plan| {
            widest = estimates.width(plan).max(widest);
            let groups =
                plan.downcast_ref::<AggregateExec>().is_some_and(|it| !it.group_expr().is_empty());
            merges += usize::from(groups || large_sort(plan, &estimates).is_some());
            merges += 2 * usize::from(large_join(plan, &estimates, options).is_some());
            Ok(TreeNodeRecursion::Continue)
        })?;
        let size = BatchSize::new(self.limit, merges, &options.execution);
        let fitted = plan.transform_up(|plan| {
            let replacement = spilling(&plan, &estimates, size, options)?;
            Ok(replacement.map_or(Transformed::no(plan), Transformed::yes))
        });
        let (plan, rows) = (fitted?.data, size.rows_of(widest));
        if rows == size.rows {
            return Ok(plan);
        }
        let narrowed = plan.transform_up(|plan| match plan.downcast_ref::<FilterExec>() {
            Some(filter) => Ok(Transformed::yes(Arc::new(filter.with_batch_size(rows)?) as Plan)),
            None => Ok(Transformed::no(plan)),
        })?;
        // A reader sizes its own batches, and workers can run a scan only as it is.
        Ok(if is_plain_scan(&narrowed.data) {
            narrowed.data
        } else {
            BatchSizeExec::over(narrowed.data, rows)
        })
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// What is to replace one operator, if anything.
fn spilling(
    plan: &Plan,
    estimates: &Estimates,
    size: BatchSize,
    options: &ConfigOptions,
) -> Result<Option<Plan>> {
    if let Some(join) = large_join(plan, estimates, options) {
        let widths = [join.left(), join.right()].map(|side| estimates.width(side));
        let is_partitioned = *join.partition_mode() == PartitionMode::Partitioned;
        return is_partitioned.then(|| SpillingJoinExec::replacing(join, size, widths)).transpose();
    }
    if let Some(sort) = large_sort(plan, estimates) {
        let whole = SizedSortExec::over(
            sort.input().clone(),
            sort.expr().clone(),
            size,
            estimates.width(plan),
        );
        // The heap that would keep only the first rows cannot spill.
        return Ok(Some(
            sort.fetch().map_or(whole.clone(), |rows| Arc::new(LocalLimitExec::new(whole, rows))),
        ));
    }
    let window = plan.downcast_ref::<WindowAggExec>().filter(|it| !estimates.is_small(it.input()));
    Ok(window.map(CountedWindowExec::replacing))
}
