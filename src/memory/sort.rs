//! DataFusion's sort, with batches of the right size in bytes.
//!
//! It merges all the batches that it holds at once, so too small ones take time in the square of their
//! number. Too large ones leave no room to merge its spilled runs.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::batch_size::BatchSize;
use crate::common::{
    Plan, batch_bytes, compacted, feed, operator_methods, passes_rows_on, slices, with_config,
};

/// The first rows may be the narrowest, so they count as no less than one part in this many of an estimate.
const TRUSTED_ERROR: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct SizedSortExec {
    order: LexOrdering,
    size: BatchSize,
    estimated_width: usize,
    input: Vec<Plan>,
    /// Each partition's sort, for its metrics.
    started: Arc<Mutex<Vec<Option<SortExec>>>>,
    properties: Arc<PlanProperties>,
}

impl SizedSortExec {
    /// Sorts each partition of `input`.
    pub fn over(input: Plan, order: LexOrdering, size: BatchSize, estimated_width: usize) -> Plan {
        let sort = SortExec::new(order.clone(), input.clone()).with_preserve_partitioning(true);
        let started =
            Arc::new(Mutex::new(vec![None; input.output_partitioning().partition_count()]));
        let properties = sort.properties().clone();
        Arc::new(Self { order, size, estimated_width, input: vec![input], started, properties })
    }

    async fn start(
        self,
        partition: usize,
        input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = Box::pin(joined(input, self.size));
        let first = batches.try_next().await?;
        let width = first.as_ref().map_or(0, |first| batch_bytes(first) / first.num_rows());
        let rows = self.size.rows_of(width.max(self.estimated_width / TRUSTED_ERROR));
        let batches = stream::iter(first.map(Ok)).chain(batches).map_ok(move |batch| {
            let even = batch.num_rows().div_ceil(batch.num_rows().div_ceil(rows));
            stream::iter(slices(batch, even).map(compacted))
        });
        let input = feed(self.input[0].equivalence_properties().clone(), batches.try_flatten());
        let (sort, config) = (SortExec::new(self.order, input), context.session_config().clone());
        self.started.lock()[partition] = Some(sort.clone());
        sort.execute(0, Arc::new(with_config(&context, config.with_batch_size(rows))))
    }
}

/// Joins batches until they are over half of `size`. None is empty.
fn joined(
    input: SendableRecordBatchStream,
    size: BatchSize,
) -> impl Stream<Item = Result<RecordBatch>> {
    let schema = input.schema();
    stream::try_unfold((input.fuse(), schema), move |(mut input, schema)| async move {
        let (mut parts, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while 2 * rows <= size.rows
            && 2 * bytes <= size.bytes
            && let Some(batch) = input.try_next().await?
        {
            (rows, bytes) = (rows + batch.num_rows(), bytes + batch_bytes(&batch));
            parts.push(batch);
        }
        let batch = (rows > 0).then(|| concat_batches(&schema, &parts)).transpose()?;
        Ok(batch.map(|batch| (batch, (input, schema))))
    })
}

impl DisplayAs for SizedSortExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", self.order),
            _ => write!(f, "SizedSortExec: expr=[{}]", self.order),
        }
    }
}

impl ExecutionPlan for SizedSortExec {
    operator_methods!(input);
    passes_rows_on!();

    fn name(&self) -> &str {
        "SizedSortExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input[0].execute(partition, context.clone())?;
        let sorted = stream::once(self.clone().start(partition, input, context)).try_flatten();
        // A sorted batch of views shares the text of every batch that was sorted.
        let sorted = sorted.map(|batch| compacted(batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), sorted)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = MetricsSet::new();
        for own in self.started.lock().iter().flatten().filter_map(SortExec::metrics) {
            own.iter().for_each(|metric| all.push(metric.clone()));
        }
        Some(all)
    }
}
