//! Where a run's executors are. The operators are the same everywhere; only the shuffle differs.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionConfig;

use crate::common::{Plan, with_config};

/// The number of the task that `context` is for, and how many tasks there are.
#[cfg(feature = "distributed")]
pub(super) fn task_of(context: &Arc<TaskContext>) -> (usize, usize) {
    let task = datafusion_distributed::DistributedTaskContext::from_ctx(context);
    (task.task_index, task.task_count)
}

#[cfg(not(feature = "distributed"))]
pub(super) fn task_of(_: &Arc<TaskContext>) -> (usize, usize) {
    (0, 1)
}

/// The executors of one attempt at a query.
#[async_trait]
pub(crate) trait Placement: Send + Sync {
    fn executors(&self) -> usize;

    /// At least one for each executor; any more stay idle.
    fn tasks(&self) -> usize {
        self.executors()
    }

    /// One leaf that is `plans[i]` in task `i`.
    fn by_task(&self, plans: Vec<Plan>) -> Result<Plan>;

    /// Extends a hash repartition over all tasks.
    fn shuffle(&self, repartition: Plan) -> Result<Plan>;

    /// Runs `plan` in every task, with a batch size of 1: a message is one row, and a shuffle
    /// holds rows back until it has a batch of them.
    async fn execute(&self, plan: Plan) -> Result<Vec<SendableRecordBatchStream>>;
}

/// Other processes that can hold executors.
#[async_trait]
pub(crate) trait Workers: Debug + Send + Sync {
    fn count(&self) -> usize;

    /// Whether a worker could decode `plan` and would run it as the coordinator does.
    fn can_run(&self, plan: &Plan) -> bool;

    /// Those that answer now, other than the `lost`.
    async fn enlist(
        &self,
        context: &TaskContext,
        lost: &[WorkerLost],
    ) -> Result<Arc<dyn Placement>>;
}

/// The session extension that sends a session's functions to workers.
#[derive(Debug)]
pub(crate) struct Attached(pub Arc<dyn Workers>);

pub(crate) fn workers_of(config: &SessionConfig) -> Option<Arc<dyn Workers>> {
    config.get_extension::<Attached>().map(|attached| attached.0.clone())
}

/// The one failure after which a query may run again.
#[derive(Clone, Debug)]
pub(crate) struct WorkerLost {
    pub worker: String,
    pub cause: String,
}

impl WorkerLost {
    pub(super) fn behind(error: &DataFusionError) -> Option<&Self> {
        match error.find_root() {
            DataFusionError::External(error) => error.downcast_ref(),
            _ => None,
        }
    }
}

impl Display for WorkerLost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "worker {} {}", self.worker, self.cause)
    }
}

impl std::error::Error for WorkerLost {}

/// One executor, in the coordinator's own process.
pub(super) struct InProcess(Arc<TaskContext>);

impl InProcess {
    pub fn new(context: &TaskContext) -> Self {
        Self(Arc::new(with_config(context, context.session_config().clone().with_batch_size(1))))
    }
}

#[async_trait]
impl Placement for InProcess {
    fn executors(&self) -> usize {
        1
    }

    fn by_task(&self, mut plans: Vec<Plan>) -> Result<Plan> {
        Ok(plans.swap_remove(0))
    }

    fn shuffle(&self, repartition: Plan) -> Result<Plan> {
        Ok(repartition)
    }

    async fn execute(&self, plan: Plan) -> Result<Vec<SendableRecordBatchStream>> {
        execute_stream_partitioned(plan, self.0.clone())
    }
}
