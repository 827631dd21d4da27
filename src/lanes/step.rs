//! A step is what every lane does in one round, and `StepExec` is the operator that runs it.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::block::{from_bytes, to_bytes};
use super::driver::drive;
use super::shuffle::MESSAGE_SCHEMA;
use super::site::{RunId, Site};
use super::{Lane, LaneId};
use crate::operator::{operator_methods, properties};

/// A step's fields are all that it knows beyond its lane's mailboxes, since a worker gets
/// nothing else.
pub(crate) trait Step: Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &str;
    /// What each lane tells the head.
    type Report: Serialize + DeserializeOwned;

    /// Runs on the lane's own thread, and may block.
    fn run(&self, lane: &Lane) -> Result<Self::Report>;

    /// If this is the last step, runs on the head once the whole result has been read.
    fn conclude(&self, _reports: Vec<Self::Report>) {}
}

/// A [`Step`] of any type.
pub(crate) trait AnyStep: Debug + Send + Sync {
    fn name(&self) -> &'static str;
    fn encode(&self) -> Result<Vec<u8>>;
    fn run_encoded(&self, lane: &Lane) -> Result<Vec<u8>>;
    fn conclude_encoded(&self, reports: &[Vec<u8>]) -> Result<()>;
}

impl<S: Step> AnyStep for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn encode(&self) -> Result<Vec<u8>> {
        to_bytes(self)
    }

    fn run_encoded(&self, lane: &Lane) -> Result<Vec<u8>> {
        to_bytes(&self.run(lane)?)
    }

    fn conclude_encoded(&self, reports: &[Vec<u8>]) -> Result<()> {
        self.conclude(reports.iter().map(|report| from_bytes(report)).collect::<Result<_>>()?);
        Ok(())
    }
}

/// The lanes of one attempt at a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub id: RunId,
    pub sites: usize,
    /// Those beyond the sites stay idle.
    pub tasks: usize,
    pub lanes_per_site: usize,
    /// For each lane, the value that reaches it through the shuffle.
    pub routes: Arc<[u64]>,
}

impl Run {
    pub fn lanes(&self) -> usize {
        self.sites * self.lanes_per_site
    }

    /// Which of `count` things are this lane's, when each takes a consecutive share.
    pub fn share(&self, lane: usize, count: usize) -> Range<usize> {
        lane * count / self.lanes()..(lane + 1) * count / self.lanes()
    }

    /// The lane that a partition of this task is, and its site; none in an idle task.
    pub fn locate(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Option<(LaneId, Arc<Site>)>> {
        let task = DistributedTaskContext::from_ctx(context);
        if task.task_count != self.tasks {
            return internal_err!(
                "pknn planned {} tasks but runs in {}",
                self.tasks,
                task.task_count
            );
        }
        let lane = LaneId(task.task_index * self.lanes_per_site + partition);
        (task.task_index < self.sites)
            .then(|| Ok((lane, Site::find(self.id, task.task_index)?)))
            .transpose()
    }
}

/// Each partition is a lane. Emits messages or, in the last step, the result.
#[derive(Clone, Debug)]
pub(crate) struct StepExec {
    pub(super) run: Run,
    pub(super) step: Arc<dyn AnyStep>,
    /// Not a child: lanes share out its partitions themselves.
    pub(super) input: Option<Arc<dyn ExecutionPlan>>,
    pub(super) is_last: bool,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    /// Only the last step has a `result` schema.
    pub(super) fn new(
        run: Run,
        step: Arc<dyn AnyStep>,
        input: Option<Arc<dyn ExecutionPlan>>,
        result: Option<SchemaRef>,
    ) -> Self {
        let is_last = result.is_some();
        let properties =
            properties(result.unwrap_or_else(|| MESSAGE_SCHEMA.clone()), run.lanes_per_site);
        Self { run, step, input, is_last, properties }
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: lanes={}", self.step.name(), self.run.lanes())
    }
}

impl ExecutionPlan for StepExec {
    operator_methods!();

    fn name(&self) -> &str {
        self.step.name()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let place = self.run.locate(partition, &context)?;
        let operator = self.clone();
        let lease = place.as_ref().map(|(_, site)| site.lease.clone());
        Ok(drive(self.schema(), lease, move |driver| {
            let Some((id, site)) = place else { return Ok(()) };
            if partition == 0 {
                log::debug!(target: "pknn", "query {}: {}", operator.run.id, operator.step.name());
            }
            let lane = Lane::new(id, &site, &operator, driver);
            let report = operator.step.run_encoded(&lane)?;
            lane.finish(report)
        }))
    }
}
