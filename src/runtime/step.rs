//! A step is what every partition does in one round, and `StepExec` is the operator that runs it.

use std::any::{Any, TypeId};
use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::driver::drive;
use super::executor::{Executor, RunId};
use super::partition::Ledger;
use super::placement::task_of;
use super::shuffle::MESSAGE_SCHEMA;
use super::{Partition, PartitionId};
use crate::common::{Plan, from_bytes, operator_methods, properties, to_bytes};

/// A step's fields are all that it knows beyond its partition's mailboxes, since a worker gets
/// nothing else.
pub(crate) trait Step: Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &str;
    /// What each partition tells the coordinator.
    type Report: Serialize + DeserializeOwned;

    /// Runs on the partition's own thread, and may block.
    fn run(&self, partition: &Partition) -> Result<Self::Report>;

    /// If this is the last step, runs on the coordinator once the whole result has been read.
    fn conclude(&self, _reports: Vec<Self::Report>) {}
}

/// A [`Step`] of any type.
pub(crate) trait AnyStep: Any + Debug + Send + Sync {
    fn name(&self) -> &'static str;
    fn encode(&self) -> Result<Vec<u8>>;
    fn run_encoded(&self, partition: &Partition) -> Result<Vec<u8>>;
    fn conclude_encoded(&self, reports: &[Vec<u8>]) -> Result<()>;
}

impl<S: Step> AnyStep for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn encode(&self) -> Result<Vec<u8>> {
        to_bytes(self)
    }

    fn run_encoded(&self, partition: &Partition) -> Result<Vec<u8>> {
        to_bytes(&self.run(partition)?)
    }

    fn conclude_encoded(&self, reports: &[Vec<u8>]) -> Result<()> {
        self.conclude(reports.iter().map(|report| from_bytes(report)).collect::<Result<_>>()?);
        Ok(())
    }
}

/// A type of step, as a worker must know it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepKind {
    pub name: &'static str,
    pub id: TypeId,
    pub decode: fn(&[u8]) -> Result<Arc<dyn AnyStep>>,
}

/// All that a function may run.
pub(crate) type StepLists = &'static [&'static [StepKind]];

impl StepKind {
    pub const fn of<S: Step>() -> Self {
        Self {
            name: S::NAME,
            id: TypeId::of::<S>(),
            decode: |bytes| Ok(Arc::new(from_bytes::<S>(bytes)?)),
        }
    }

    pub(super) fn is_that_of(&self, step: &dyn AnyStep) -> bool {
        self.id == (step as &dyn Any).type_id()
    }
}

macro_rules! steps {
    ($($step:ty),* $(,)?) => {
        &[$($crate::runtime::StepKind::of::<$step>()),*]
    };
}

pub(crate) use steps;

/// The partitions of one attempt at a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub id: RunId,
    pub executors: usize,
    /// Those beyond the executors stay idle.
    pub tasks: usize,
    /// How many partitions each has.
    pub per_executor: usize,
    /// For each partition, the value that reaches it through the shuffle.
    pub routes: Arc<[u64]>,
}

impl Run {
    pub fn partitions(&self) -> usize {
        self.executors * self.per_executor
    }

    /// Which of `count` things are this partition's, when each takes a consecutive share.
    pub fn share(&self, partition: usize, count: usize) -> Range<usize> {
        partition * count / self.partitions()..(partition + 1) * count / self.partitions()
    }

    /// The partition that is number `local` in this task, and its executor; none in an idle task.
    pub fn locate(
        &self,
        local: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Option<(PartitionId, Arc<Executor>)>> {
        let (task, tasks) = task_of(context);
        if tasks != self.tasks {
            return internal_err!("pknn planned {} tasks but runs in {tasks}", self.tasks);
        }
        let partition = PartitionId(task * self.per_executor + local);
        (task < self.executors).then(|| Ok((partition, Executor::find(self.id, task)?))).transpose()
    }
}

/// Emits messages or, in the last step, the result.
#[derive(Clone, Debug)]
pub(crate) struct StepExec {
    pub(super) run: Run,
    pub(super) step: Arc<dyn AnyStep>,
    /// Not a child: the partitions share it out themselves.
    pub(super) input: Option<Plan>,
    /// One for all the partitions, so that a call inside the input sees one execution.
    pub(super) input_context: Arc<OnceLock<Arc<TaskContext>>>,
    pub(super) is_last: bool,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    /// Only the last step has a `result` schema.
    pub(super) fn new(
        run: Run,
        step: Arc<dyn AnyStep>,
        input: Option<Plan>,
        result: Option<SchemaRef>,
    ) -> Self {
        let is_last = result.is_some();
        let properties =
            properties(result.unwrap_or_else(|| MESSAGE_SCHEMA.clone()), run.per_executor);
        Self { run, step, input, input_context: Arc::default(), is_last, properties }
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: partitions={}", self.step.name(), self.run.partitions())
    }
}

impl ExecutionPlan for StepExec {
    operator_methods!();

    fn name(&self) -> &str {
        self.step.name()
    }

    fn execute(
        &self,
        local: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let place = self.run.locate(local, &context)?;
        let operator = self.clone();
        let lease = place.as_ref().map(|(_, executor)| executor.lease.clone());
        Ok(drive(self.schema(), lease, move |driver| {
            let Some((id, executor)) = place else { return Ok(()) };
            if local == 0 {
                log::debug!(target: "pknn", "query {}: {}", operator.run.id, operator.step.name());
            }
            let (executor, operator, ledger) = (&*executor, &operator, &Ledger::default());
            let _busy = executor.vacancies.fill();
            let partition = Partition { id, cell_owner: id, executor, operator, driver, ledger };
            let report = operator.step.run_encoded(&partition)?;
            partition.finish(report)
        }))
    }
}
