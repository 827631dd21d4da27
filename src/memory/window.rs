//! A window that needs all the rows of its `PARTITION BY` group at once, as `ntile` and `avg(..) OVER ()` do.
//!
//! DataFusion holds the rows of every group, and counts none. This gives it a few whole groups at a time.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, partition};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, stream};

use crate::common::{Plan, compacted, feed, operator_methods, passes_rows_on, slices};

/// An aggregate makes a `ScalarValue` for each row, and then an array of them.
const BYTES_PER_RESULT: usize = 80;

#[derive(Clone, Debug)]
pub(super) struct CountedWindowExec {
    /// For its settings.
    window: WindowAggExec,
    input: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl CountedWindowExec {
    pub fn replacing(window: &WindowAggExec) -> Plan {
        let (input, properties) = (vec![window.input().clone()], window.properties().clone());
        Arc::new(Self { window: window.clone(), input, properties })
    }
}

/// The rows of one of the plan's partitions, which come sorted by group.
struct Groups {
    window: WindowAggExec,
    context: Arc<TaskContext>,
    input: Fuse<SendableRecordBatchStream>,
    /// The rows so far of the last group, and its keys.
    open: Vec<RecordBatch>,
    keys: Vec<ArrayRef>,
    memory: MemoryReservation,
}

impl Groups {
    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        let (batch, functions) = (compacted(batch)?, self.window.window_expr());
        // They are copied into one batch.
        let bytes = 2 * get_record_batch_memory_size(&batch)
            + batch.num_rows() * functions.len() * BYTES_PER_RESULT;
        self.memory.try_grow(bytes).map_err(|_| {
            let name = functions.iter().find(|it| !it.uses_bounded_memory()).unwrap_or(&functions[0]).name();
            resources_datafusion_err!(
                "the window {name} holds all the rows of a group at once, and cannot spill. It needs over {}, which the memory limit does not leave.\nRaise the limit, give it a PARTITION BY, or join the rows to a GROUP BY of them.",
                human_readable_size(self.memory.size() + bytes)
            )
        })?;
        self.open.push(batch);
        Ok(())
    }

    /// Where the batch's last group starts, unless that is the open one.
    fn last_start(&mut self, batch: &RecordBatch) -> Result<Option<usize>> {
        let (rows, keys) = (batch.num_rows(), self.window.window_expr()[0].partition_by());
        let keys = keys.iter().map(|key| key.evaluate(batch)?.into_array(rows));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let earlier = std::mem::replace(
            &mut self.keys,
            keys.iter().map(|it| it.slice(rows - 1, 1)).collect(),
        );
        if keys.is_empty() {
            return Ok(None);
        }
        let with_earlier = |(at, key): (usize, &ArrayRef)| {
            concat(&[earlier.get(at).unwrap_or(&key.slice(0, 1)), key])
        };
        let keys = keys.iter().enumerate().map(with_earlier).collect::<Result<Vec<_>, _>>()?;
        Ok(partition(&keys)?.ranges().last().and_then(|last| last.start.checked_sub(1)))
    }

    /// The result for some whole groups. Their memory stays reserved until the next call.
    async fn next(&mut self) -> Result<Option<SendableRecordBatchStream>> {
        self.memory.free();
        std::mem::take(&mut self.open).into_iter().try_for_each(|batch| self.hold(batch))?;
        let mut rest = Vec::new();
        while rest.is_empty()
            && let Some(batch) = self.input.try_next().await?
        {
            let rows = batch.num_rows();
            if rows > 0 {
                let start = self.last_start(&batch)?.unwrap_or(rows);
                rest.extend((start < rows).then(|| batch.slice(start, rows - start)));
                self.hold(batch.slice(0, start))?;
            }
        }
        let whole = std::mem::replace(&mut self.open, rest);
        if whole.is_empty() {
            return Ok(None);
        }
        let input =
            feed(self.window.input().equivalence_properties().clone(), stream::iter(whole).map(Ok));
        let window = WindowAggExec::try_new(self.window.window_expr().to_vec(), input, false)?;
        window.execute(0, self.context.clone()).map(Some)
    }
}

impl DisplayAs for CountedWindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "CountedWindowExec for ")?;
        }
        self.window.fmt_as(format, f)
    }
}

impl ExecutionPlan for CountedWindowExec {
    operator_methods!(input);
    passes_rows_on!();

    fn name(&self) -> &str {
        "CountedWindowExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = context.session_config().batch_size();
        let groups = Groups {
            window: self.window.clone(),
            input: self.input[0].execute(partition, context.clone())?.fuse(),
            open: Vec::new(),
            keys: Vec::new(),
            memory: MemoryConsumer::new("pknn window").register(context.memory_pool()),
            context,
        };
        let results = stream::try_unfold(groups, |mut groups| async {
            groups.next().await.map(|result| result.map(|result| (result, groups)))
        });
        let batches =
            results.try_flatten().map_ok(move |batch| stream::iter(slices(batch, rows)).map(Ok));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}
