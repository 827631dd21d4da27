//! The head as an algorithm sees it: runs a step on every lane, and gathers their reports.

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};
use futures::TryStreamExt;
use futures::stream::{BoxStream, SelectAll, select_all};
use parking_lot::Mutex;
use uuid::Uuid;

use super::block::{from_bytes, split_trailer};
use super::lane::Envelope;
use super::lease::{Lease, LeaseExec, Offer};
use super::outline::Tally;
use super::placement::{Placement, Workers};
use super::portions::{Portion, can_read, read_here, reading_batch_size, whole};
use super::shuffle::{Receipt, ReceiveExec, notes_in, read_notes, repartition, routes};
use super::site::{RunId, for_reading, thread_pool};
use super::step::{Run, StepExec};
use super::upkeep::{Claim, Finish};
use super::{AnyStep, Counter, LaneId, Step, Workspace, budget};
use crate::operator::with_child;
use crate::progress::Progress;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) struct Head {
    run: Run,
    context: Arc<TaskContext>,
    placement: Arc<dyn Placement>,
    workers: Option<Arc<dyn Workers>>,
    tally: Arc<Tally>,
    _lease: Mutex<SelectAll<SendableRecordBatchStream>>,
}

impl Head {
    pub(super) async fn start(
        context: &Arc<TaskContext>,
        placement: Arc<dyn Placement>,
        workers: Option<Arc<dyn Workers>>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let (id, sites, tasks) =
            (RunId(Uuid::new_v4().as_u128()), placement.sites(), placement.tasks());
        let lease = Lease { run: id, sites, batch_size: context.session_config().batch_size() };
        let mut lease = select_all(placement.execute(Arc::new(LeaseExec::new(lease))).await?);
        let mut offers: Vec<Offer> = Vec::new();
        while offers.len() < sites {
            offers.extend(read_notes(&lease.try_next().await?.ok_or_else(incomplete)?)?);
        }
        let lanes_per_site = offers
            .iter()
            .map(|offer| budget::lanes_for(offer.threads, offer.free_bytes))
            .min()
            .unwrap_or(1);
        let run = Run {
            id,
            sites,
            tasks,
            lanes_per_site,
            routes: routes(tasks * lanes_per_site)?.into(),
        };
        let head = Self {
            run,
            context: context.clone(),
            placement,
            workers,
            tally,
            _lease: Mutex::new(lease),
        };
        head.claim(Workspace::FOR_SCANNING, Workspace::LEAST, "even a small query").await?;
        Ok(head)
    }

    pub fn lanes(&self) -> usize {
        self.run.lanes()
    }

    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        self.context.runtime_env()
    }

    pub fn sites(&self) -> usize {
        self.run.sites
    }

    /// Records how unevenly `rows`, each with its lane, are spread over the workers.
    pub fn count_fullest_worker(&self, step: &str, rows: impl Iterator<Item = (LaneId, u64)>) {
        let mut by_site = vec![0; self.sites()];
        rows.for_each(|(lane, rows)| by_site[lane.0 / self.run.lanes_per_site] += rows);
        if self.workers.is_some() {
            self.count(step, Counter::FullestWorkerRows, by_site.into_iter().max().unwrap_or(0));
        }
    }

    pub fn count(&self, step: &str, counter: Counter, amount: u64) {
        self.tally.add_counts(step, &[(counter, amount)].into());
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

    /// Cuts an input into what lanes can take in one round. With `in_order`, the partitions of the
    /// portions, one after another, hold the rows as the input's do.
    pub fn portions(
        &self,
        input: &Plan,
        in_order: bool,
    ) -> Result<BoxStream<'static, Result<Portion>>> {
        // A plan that has run once would return no rows.
        let input = reset_plan_states(input.clone())?;
        let config = self.context.session_config();
        if self.workers.as_ref().is_none_or(|workers| can_read(&**workers, &input)) {
            return Ok(whole(input, &self.run));
        }
        let context = for_reading(&self.context, reading_batch_size(&input, config.batch_size()));
        read_here(input, in_order, &self.run, Arc::new(context))
    }

    /// A round whose lanes share out `portion`.
    pub async fn run_over<S: Step>(&self, step: S, portion: Portion) -> Result<Vec<S::Report>> {
        self.round(S::NAME, step, Some(portion)).await
    }

    fn announce(&self, step: &'static str, input: Option<&Plan>) {
        if let Some(progress) = Progress::of(self.context.session_config()) {
            let rows = |plan: &Plan| {
                let statistics =
                    StatisticsContext::new().compute(&**plan, &StatisticsArgs::new()).ok()?;
                statistics.num_rows.get_value().map(|&rows| rows as u64)
            };
            progress.begin(self.run.id.0, step, input.map(rows));
        }
    }

    async fn round<S: Step>(
        &self,
        tally_as: &str,
        step: S,
        portion: Option<Portion>,
    ) -> Result<Vec<S::Report>> {
        let started = Instant::now();
        self.announce(S::NAME, portion.as_ref().and_then(|portion| portion.plans.first()));
        let step: Arc<dyn AnyStep> = Arc::new(step);
        let over =
            |input| Arc::new(StepExec::new(self.run.clone(), step.clone(), input, None)) as Plan;
        let senders = match portion {
            Some(portion) => {
                self.placement.by_task(portion.plans.into_iter().map(Some).map(over).collect())?
            }
            None => over(None),
        };
        let shuffle = self.placement.shuffle(repartition(senders, self.run.lanes_per_site)?)?;
        let notes = select_all(
            self.placement.execute(Arc::new(ReceiveExec::new(self.run.clone(), shuffle))).await?,
        );
        let notes: Vec<_> = notes.try_collect().await?;
        let mut receipts: Vec<(_, Receipt)> =
            notes.iter().flat_map(notes_in).map(split_trailer).collect::<Result<_>>()?;
        receipts.sort_by_key(|(_, receipt)| receipt.lane);
        let answered = receipts.iter().filter(|(report, _)| !report.is_empty());
        if !answered.map(|(_, receipt)| receipt.lane.0).eq(0..self.lanes()) {
            return Err(incomplete());
        }

        let (mut reports, mut sent, mut received) = (Vec::new(), 0, 0);
        for (report, receipt) in receipts {
            let (report, mut envelope): (_, Envelope) = split_trailer(report)?;
            envelope.counts.insert(Counter::BytesSpilled, receipt.bytes_spilled);
            self.tally.add_counts(tally_as, &envelope.counts);
            reports.push(from_bytes(report)?);
            (sent, received) = (sent + envelope.sent, received + receipt.received);
        }
        if sent != received {
            return exec_err!("pknn: {sent} blocks were sent but {received} arrived.");
        }
        self.tally.add_time(tally_as, started.elapsed());
        Ok(reports)
    }

    /// Starts the last step, and returns the streams of its result.
    pub(super) async fn stream(
        &self,
        step: Arc<dyn AnyStep>,
        input: Option<Plan>,
        schema: SchemaRef,
        tail: &[Plan],
    ) -> Result<Vec<SendableRecordBatchStream>> {
        self.announce(step.name(), input.as_ref());
        let input = input.map(reset_plan_states).transpose()?;
        let step: Plan = Arc::new(StepExec::new(self.run.clone(), step, input, Some(schema)));
        let plan = tail.iter().try_fold(step, |plan, operator| with_child(operator, plan))?;
        self.placement.execute(plan).await
    }

    /// To be called once every stream of the last step has ended.
    pub(super) async fn finish(&self, last: &dyn AnyStep, started: Instant) -> Result<()> {
        self.tally.add_time(last.name(), started.elapsed());
        last.conclude_encoded(&self.round(last.name(), Finish, None).await?)
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        Progress::of(self.context.session_config()).inspect(|progress| progress.end(self.run.id.0));
    }
}

fn incomplete() -> DataFusionError {
    exec_datafusion_err!("pknn: a lane did not answer.")
}
