//! The head as an algorithm sees it: runs a step on every lane, and gathers their reports.

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{
    ExecutionPlan, collect, execute_stream, execute_stream_partitioned,
};
use futures::TryStreamExt;
use parking_lot::Mutex;
use uuid::Uuid;

use super::block::from_bytes;
use super::driver::with_config;
use super::lane::Envelope;
use super::lease::{LeaseExec, Offer};
use super::outline::Tally;
use super::shuffle::{Receipt, ReceiveExec, read_notes, repartition, routes};
use super::site::{RunId, thread_pool};
use super::step::{Run, StepExec};
use super::upkeep::{Claim, Finish};
use super::{AnyStep, Counter, Step, Workspace, budget};

pub(crate) struct Head {
    run: Run,
    context: Arc<TaskContext>,
    tally: Arc<Tally>,
    _lease: Mutex<SendableRecordBatchStream>,
}

impl Head {
    pub(super) async fn start(context: &Arc<TaskContext>, tally: Arc<Tally>) -> Result<Self> {
        let (id, sites) = (RunId(Uuid::new_v4().as_u128()), 1);
        let mut lease = execute_stream(Arc::new(LeaseExec::new(id)), context.clone())?;
        let mut offers: Vec<Offer> = Vec::new();
        while offers.len() < sites {
            offers.extend(read_notes(&lease.try_next().await?.ok_or_else(incomplete)?)?);
        }
        let lanes_per_site = offers
            .iter()
            .map(|offer| budget::lanes_for(offer.threads, offer.free_bytes))
            .min()
            .unwrap_or(1);
        let run = Run { id, sites, lanes_per_site, routes: routes(sites * lanes_per_site)?.into() };
        // A message is one row, and a shuffle holds rows back until it has a batch of them.
        let context =
            Arc::new(with_config(context, context.session_config().clone().with_batch_size(1)));
        let head = Self { run, context, tally, _lease: Mutex::new(lease) };
        head.claim(Workspace::FOR_SCANNING, Workspace::LEAST, "even a small query").await?;
        Ok(head)
    }

    pub fn lanes(&self) -> usize {
        self.run.lanes()
    }

    pub fn sites(&self) -> usize {
        self.run.sites
    }

    /// Gives every lane as near to `wanted` as memory allows, and at least `least`.
    pub async fn claim(
        &self,
        wanted: Workspace,
        least: Workspace,
        purpose: &str,
    ) -> Result<Workspace> {
        let granted = self
            .run(Claim { wanted: wanted.max(least) })
            .await?
            .into_iter()
            .min()
            .ok_or_else(incomplete)?;
        granted.require(least, self.run.lanes_per_site, purpose)?;
        Ok(granted)
    }

    /// Runs the head's own heavy work off the runtime, on as many threads as the session has.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let threads = thread_pool(self.context.session_config().target_partitions())?;
        let task = SpawnedTask::spawn_blocking(move || threads.install(work));
        task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
    }

    /// One round. The reports are in lane order.
    pub async fn run<S: Step>(&self, step: S) -> Result<Vec<S::Report>> {
        self.round(S::NAME, step, None).await
    }

    /// A round whose lanes share out `input`.
    pub async fn run_over<S: Step>(
        &self,
        step: S,
        input: &Arc<dyn ExecutionPlan>,
    ) -> Result<Vec<S::Report>> {
        // A plan that has run once would return no rows.
        self.round(S::NAME, step, Some(reset_plan_states(input.clone())?)).await
    }

    async fn round<S: Step>(
        &self,
        tally_as: &str,
        step: S,
        input: Option<Arc<dyn ExecutionPlan>>,
    ) -> Result<Vec<S::Report>> {
        let started = Instant::now();
        let step = Arc::new(StepExec::new(self.run.clone(), Arc::new(step), input, None));
        let plan = Arc::new(ReceiveExec::new(
            self.run.clone(),
            repartition(step, self.run.lanes_per_site)?,
        ));
        let mut receipts: Vec<Receipt> = Vec::new();
        for batch in collect(plan, self.context.clone()).await? {
            receipts.extend(read_notes(&batch)?);
        }
        receipts.sort_by_key(|receipt| receipt.lane);
        if !receipts.iter().map(|receipt| receipt.lane.0).eq(0..self.lanes()) {
            return Err(incomplete());
        }

        let (mut reports, mut sent, mut received) = (Vec::new(), 0, 0);
        for receipt in receipts {
            let mut envelope: Envelope = from_bytes(&receipt.report.ok_or_else(incomplete)?)?;
            envelope.counts.insert(Counter::BytesSpilled, receipt.bytes_spilled);
            self.tally.add_counts(tally_as, &envelope.counts);
            reports.push(from_bytes(&envelope.report)?);
            (sent, received) = (sent + envelope.sent, received + receipt.received);
        }
        if sent != received {
            return exec_err!("pknn: {sent} messages were sent but {received} arrived.");
        }
        self.tally.add_time(tally_as, started.elapsed());
        Ok(reports)
    }

    /// Starts the last step, and returns the streams of its result.
    pub(super) fn stream(
        &self,
        step: Arc<dyn AnyStep>,
        schema: SchemaRef,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        let plan = Arc::new(StepExec::new(self.run.clone(), step, None, Some(schema)));
        execute_stream_partitioned(plan, self.context.clone())
    }

    /// To be called once every stream of the last step has ended.
    pub(super) async fn finish(&self, last_step: &str, started: Instant) -> Result<()> {
        self.tally.add_time(last_step, started.elapsed());
        self.round(last_step, Finish, None).await.map(drop)
    }
}

fn incomplete() -> DataFusionError {
    exec_datafusion_err!("pknn: a lane did not answer.")
}
