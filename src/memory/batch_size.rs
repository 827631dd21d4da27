//! Gives a statement smaller batches. DataFusion counts a batch in rows, however wide those are.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::config::ExecutionOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use crate::common::{Plan, operator_methods, passes_rows_on, with_config};
use crate::runtime::UsualBatchSize;

/// A thread's share of memory holds so many batches, and so many more for each merge. Few of them are
/// held, but no pool counts those in flight, and a width is only an estimate.
const BATCHES: usize = 32;
const BATCHES_PER_MERGE: usize = 192;
/// Below these, an array's own cost outweighs its values.
const LEAST_BYTES: usize = 4 << 10;
const FEW_ROWS: usize = 32;

/// The most that a batch should have.
#[derive(Clone, Copy, Debug)]
pub(super) struct BatchSize {
    pub rows: usize,
    pub bytes: usize,
}

impl BatchSize {
    /// For a statement in which each thread may have so many `merges` of spilled runs.
    pub fn new(limit: usize, merges: usize, options: &ExecutionOptions) -> Self {
        let batches = options.target_partitions * (BATCHES + merges * BATCHES_PER_MERGE);
        Self { rows: options.batch_size.get(), bytes: (limit / batches).max(LEAST_BYTES) }
    }

    pub fn rows_of(self, width: usize) -> usize {
        let fitting = self.bytes / width.max(1);
        fitting.max(FEW_ROWS.min(4 * self.bytes / width.max(1))).clamp(1, self.rows)
    }
}

#[derive(Clone, Debug)]
pub(super) struct BatchSizeExec {
    rows: usize,
    input: Vec<Plan>,
    /// The last context that it was given, and the one made of it. A call's partitions must share theirs.
    contexts: Arc<Mutex<[Weak<TaskContext>; 2]>>,
    properties: Arc<PlanProperties>,
}

impl BatchSizeExec {
    pub fn over(input: Plan, rows: usize) -> Plan {
        let properties = input.properties().clone();
        Arc::new(Self { rows, input: vec![input], contexts: Arc::default(), properties })
    }

    fn narrowed(&self, context: &Arc<TaskContext>) -> Arc<TaskContext> {
        let (mut last, given) = (self.contexts.lock(), Arc::downgrade(context));
        last[1].upgrade().filter(|_| last[0].ptr_eq(&given)).unwrap_or_else(|| {
            let config = context.session_config();
            let usual = Arc::new(UsualBatchSize(config.batch_size()));
            let config =
                config.clone().with_batch_size(self.rows.min(usual.0)).with_extension(usual);
            let made = Arc::new(with_config(context, config));
            *last = [given, Arc::downgrade(&made)];
            made
        })
    }
}

impl DisplayAs for BatchSizeExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "BatchSizeExec: ")?;
        }
        write!(f, "rows={}", self.rows)
    }
}

impl ExecutionPlan for BatchSizeExec {
    operator_methods!(input);
    passes_rows_on!();

    fn name(&self) -> &str {
        "BatchSizeExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input[0].execute(partition, self.narrowed(&context))
    }
}
