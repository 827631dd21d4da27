//! Gets an input to the lanes: as a plan that they run, or as batches that the head has read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::bytes_of;
use super::step::Run;
use crate::random_points::RandomPointsExec;

type Plan = Arc<dyn ExecutionPlan>;

/// How much the head reads for each lane before it sends a portion.
const BYTES_PER_LANE: usize = 2 << 20;

/// Some of an input: for each task, a plan whose partitions are shared out over all lanes.
pub(crate) struct Portion {
    pub(super) plans: Vec<Plan>,
    /// The number of partitions in earlier portions.
    pub first_partition: usize,
}

/// Whether each partition is a scan that needs no other, and no memory of this process.
pub(super) fn is_plain_scan(plan: &Plan) -> bool {
    match plan.children()[..] {
        [] => {
            let source = plan.downcast_ref::<DataSourceExec>();
            plan.is::<RandomPointsExec>()
                || source.is_some_and(|exec| exec.data_source().is::<FileScanConfig>())
        }
        [child] => {
            (plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<CooperativeExec>())
                && is_plain_scan(child)
        }
        _ => false,
    }
}

pub(super) fn whole(plan: Plan, run: &Run) -> BoxStream<'static, Result<Portion>> {
    stream::iter([Ok(Portion { plans: vec![plan; run.tasks], first_partition: 0 })]).boxed()
}

/// With `in_order`, the portions' partitions follow each other as the plan's do.
pub(super) fn read_here(
    plan: Plan,
    in_order: bool,
    run: &Run,
    context: Arc<TaskContext>,
) -> Result<BoxStream<'static, Result<Portion>>> {
    let (schema, run) = (plan.schema(), run.clone());
    let batches = if in_order {
        let partitions = 0..plan.output_partitioning().partition_count();
        stream::iter(partitions)
            .map(move |partition| plan.execute(partition, context.clone()))
            .try_flatten()
            .boxed()
    } else {
        execute_stream(plan, context)?.boxed()
    };
    let portions =
        stream::try_unfold((batches.fuse(), 0), move |(mut batches, first_partition)| {
            let (schema, run) = (schema.clone(), run.clone());
            async move {
                let (mut read, mut bytes) = (Vec::new(), 0);
                while bytes < BYTES_PER_LANE * run.lanes()
                    && let Some(batch) = batches.try_next().await?
                {
                    bytes += batch.columns().iter().map(bytes_of).sum::<usize>();
                    read.push(batch);
                }
                if read.is_empty() {
                    return Ok(None);
                }
                let plan_for = |task| {
                    Ok(MemorySourceConfig::try_new_exec(
                        &partitions_of(task, &read, &run),
                        schema.clone(),
                        None,
                    )? as Plan)
                };
                let portion = Portion {
                    plans: (0..run.tasks).map(plan_for).collect::<Result<_>>()?,
                    first_partition,
                };
                Ok(Some((portion, (batches, first_partition + run.lanes()))))
            }
        });
    Ok(portions.boxed())
}

/// A partition for every lane, empty unless the lane is this task's.
fn partitions_of(task: usize, batches: &[RecordBatch], run: &Run) -> Vec<Vec<RecordBatch>> {
    let lanes = (0..run.lanes()).map(|lane| {
        (lane / run.lanes_per_site == task)
            .then(|| batches[run.share(lane, batches.len())].to_vec())
    });
    lanes.map(Option::unwrap_or_default).collect()
}
