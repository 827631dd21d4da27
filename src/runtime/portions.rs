//! Gets an input to the partitions: as a plan that they run, or as batches that the coordinator has read.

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
use datafusion::physical_plan::{
    ExecutionPlanProperties, StatisticsArgs, StatisticsContext, execute_stream,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::placement::Workers;
use super::step::Run;
use crate::common::{Plan, batch_bytes, compacted, fixed_width};
use crate::io::RandomPointsExec;

/// How much the coordinator reads for each partition before it sends a portion.
const BYTES_PER_PARTITION: usize = 2 << 20;

/// Some of an input: for each task, a plan whose output is shared out over all partitions.
pub(super) struct Portion {
    pub plans: Vec<Plan>,
    /// The number of the input's partitions in earlier portions.
    pub first_partition: usize,
}

/// Keeps a batch of wide rows small, since no pool counts it.
pub(super) fn reading_batch_size(plan: &Plan, session_batch_size: usize) -> usize {
    /// A text or list that nobody has measured may be of any size.
    const UNKNOWN: usize = 4096;
    let statistics = StatisticsContext::new().compute(&**plan, &StatisticsArgs::new()).ok();
    let measured = |at: usize| {
        let statistics = statistics.as_ref()?;
        let bytes = statistics.column_statistics.get(at)?.byte_size.get_value()?;
        bytes.checked_div(*statistics.num_rows.get_value()?).filter(|_| is_plain_scan(plan))
    };
    let schema = plan.schema();
    let widths = schema.fields().iter().enumerate();
    let widths = widths
        .map(|(at, it)| fixed_width(it.data_type()).or_else(|| measured(at)).unwrap_or(UNKNOWN));
    session_batch_size.min(BYTES_PER_PARTITION / widths.fold(1, usize::saturating_add)).max(1)
}

/// Whether each partition is a scan that needs no other, and no memory of this process. Only
/// Parquet qualifies: an encoded scan of text forgets options, such as its compression.
pub(crate) fn is_plain_scan(plan: &Plan) -> bool {
    match plan.children()[..] {
        [] => {
            let files = plan
                .downcast_ref::<DataSourceExec>()
                .and_then(|exec| exec.data_source().downcast_ref::<FileScanConfig>());
            plan.is::<RandomPointsExec>()
                || files.is_some_and(|files| files.file_source().file_type() == "parquet")
        }
        [child] => {
            (plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<CooperativeExec>())
                && is_plain_scan(child)
        }
        _ => false,
    }
}

pub(super) fn can_read(workers: &dyn Workers, plan: &Plan) -> bool {
    is_plain_scan(plan) && workers.can_run(plan)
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
                while bytes < BYTES_PER_PARTITION * run.partitions()
                    && let Some(batch) = batches.try_next().await?
                {
                    bytes += batch_bytes(&batch);
                    read.push(compacted(batch)?);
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
                Ok(Some((portion, (batches, first_partition + run.partitions()))))
            }
        });
    Ok(portions.boxed())
}

/// Every partition's batches, which are none unless the partition is this task's.
fn partitions_of(task: usize, batches: &[RecordBatch], run: &Run) -> Vec<Vec<RecordBatch>> {
    let partitions = (0..run.partitions()).map(|partition| {
        (partition / run.per_executor == task)
            .then(|| batches[run.share(partition, batches.len())].to_vec())
    });
    partitions.map(Option::unwrap_or_default).collect()
}
