//! The coordinator as an algorithm sees it: runs a step on every partition, and gathers their reports.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::collect;
use futures::TryStreamExt;
use futures::stream::{SelectAll, select_all};
use parking_lot::Mutex;
use uuid::Uuid;

use super::executor::{RunId, for_reading};
use super::lease::{Lease, LeaseExec, Offer};
use super::metrics::Measures;
use super::outline::Analysis;
use super::partition::Envelope;
use super::placement::{Placement, Workers};
use super::portions::{Portion, can_read, read_here, reading_batch_size, whole};
use super::shuffle::{Receipt, ReceiveExec, repartition, routes};
use super::step::{Run, StepExec};
use super::upkeep::{Claim, Finish, UPKEEP};
use super::{
    Algorithm, AnyStep, Buckets, Counter, Outline, PartitionId, Step, StepLists, WorkTables,
    Workspace, budget,
};
use crate::common::{
    Plan, estimated_rows, from_bytes, notes_in, read_notes, split_trailer, thread_pool, with_child,
};
use crate::runtime::Progress;

const BYTES_SPILLED: Counter = Counter("bytes_spilled");
const FULLEST_WORKER_ROWS: Counter = Counter("fullest_worker_rows");

/// All that a coordinator is given to run.
#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub algorithm: Arc<dyn Algorithm>,
    pub outline: Arc<Outline>,
    pub steps: StepLists,
    pub schema: SchemaRef,
    pub workers: Option<Arc<dyn Workers>>,
    pub work_tables: WorkTables,
    /// Operators of the outer query that workers run on their own output, lowest first.
    pub tail: Vec<Plan>,
    pub analysis: Arc<Analysis>,
}

pub(crate) struct Coordinator {
    run: Run,
    context: Arc<TaskContext>,
    placement: Arc<dyn Placement>,
    assignment: Assignment,
    /// The copy of its input that the last step reads.
    streamed: OnceLock<Plan>,
    _lease: Mutex<SelectAll<SendableRecordBatchStream>>,
}

impl Coordinator {
    pub(super) async fn start(
        context: &Arc<TaskContext>,
        placement: Arc<dyn Placement>,
        assignment: Assignment,
    ) -> Result<Self> {
        let (id, executors, tasks) =
            (RunId(Uuid::new_v4().as_u128()), placement.executors(), placement.tasks());
        let lease = Lease { run: id, executors, batch_size: context.session_config().batch_size() };
        let mut lease = select_all(placement.execute(Arc::new(LeaseExec::new(lease))).await?);
        let mut offers: Vec<Offer> = Vec::new();
        while offers.len() < executors {
            offers.extend(read_notes(&lease.try_next().await?.ok_or_else(incomplete)?)?);
        }
        let per_executor = offers
            .iter()
            .map(|offer| budget::partitions_for(offer.threads, offer.free_bytes))
            .min()
            .unwrap_or(1);
        let run = Run {
            id,
            executors,
            tasks,
            per_executor,
            routes: routes(tasks * per_executor)?.into(),
        };
        let coordinator = Self {
            run,
            context: context.clone(),
            placement,
            assignment,
            streamed: OnceLock::new(),
            _lease: Mutex::new(lease),
        };
        coordinator.claim(Workspace::FOR_SCANNING, Workspace::LEAST, "even a small query").await?;
        Ok(coordinator)
    }

    pub fn partitions(&self) -> usize {
        self.run.partitions()
    }

    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        self.context.runtime_env()
    }

    pub fn executors(&self) -> usize {
        self.run.executors
    }

    /// Records how unevenly `rows`, each with its partition, are spread over the workers.
    pub fn count_fullest_worker(
        &self,
        step: &'static str,
        rows: impl Iterator<Item = (PartitionId, u64)>,
    ) {
        let mut by_executor = vec![0; self.executors()];
        rows.for_each(|(partition, rows)| by_executor[partition.0 / self.run.per_executor] += rows);
        if self.assignment.workers.is_some() {
            self.count(step, FULLEST_WORKER_ROWS, by_executor.into_iter().max().unwrap_or(0));
        }
    }

    pub fn count(&self, step: &'static str, Counter(name): Counter, amount: u64) {
        self.measure(
            step,
            Measures { counts: [(name.into(), amount)].into(), ..Measures::default() },
        );
    }

    pub fn count_ratio(&self, step: &'static str, counter: Counter, part_and_whole: [usize; 2]) {
        self.measure(
            step,
            Measures { ratios: vec![(counter, part_and_whole)], ..Measures::default() },
        );
    }

    fn measure(&self, step: &'static str, measures: Measures) {
        self.assignment.analysis.steps.add(step, &measures);
    }

    pub fn buckets(&self, count: usize) -> Buckets {
        Buckets { count, partitions: self.partitions() }
    }

    /// Gives every partition as near to `wanted` as memory allows, and at least `least`.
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
        granted.require(least, self.run.per_executor, purpose)?;
        Ok(granted)
    }

    /// Runs the coordinator's own heavy work off the runtime, on as many threads as the session has.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let threads = thread_pool(self.context.session_config().target_partitions())?;
        let task = SpawnedTask::spawn_blocking(move || threads.install(work));
        task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
    }

    /// One round. The reports are in partition order.
    pub async fn run<S: Step>(&self, step: S) -> Result<Vec<S::Report>> {
        self.round(S::NAME, step, None).await
    }

    /// Has the partitions share out an input, in as many rounds as that takes. `step` is given the
    /// number of the input's partitions in earlier rounds. With `in_order`, those hold the rows as
    /// the input's own do.
    pub async fn read<S: Step>(
        &self,
        planned: &Plan,
        in_order: bool,
        step: impl Fn(usize) -> S,
        mut review: impl FnMut(Vec<S::Report>) -> Result<()>,
    ) -> Result<()> {
        let Assignment { workers, work_tables, analysis, .. } = &self.assignment;
        let input = work_tables.ready(planned)?;
        let mut portions = match workers {
            Some(workers) if !can_read(&**workers, &input) => {
                let batch_size =
                    reading_batch_size(&input, self.context.session_config().batch_size());
                let context = Arc::new(for_reading(&self.context, batch_size));
                read_here(input.clone(), in_order, &self.run, context)?
            }
            _ => whole(input.clone(), &self.run),
        };
        while let Some(portion) = portions.try_next().await? {
            review(self.round(S::NAME, step(portion.first_partition), Some(portion)).await?)?;
        }
        analysis.record(planned, &input);
        Ok(())
    }

    /// Runs a plan in this process.
    pub async fn collect(&self, plan: &Plan) -> Result<Vec<RecordBatch>> {
        collect(self.assignment.work_tables.ready(plan)?, self.context.clone()).await
    }

    /// Refuses a step that a worker would not know, so that tests in one process find the gap.
    fn begin(&self, step: &dyn AnyStep, input: Option<&Plan>) -> Result<()> {
        let mut known = self.assignment.steps.iter().copied().flatten().chain(UPKEEP);
        if !known.any(|kind| kind.is_that_of(step)) {
            return internal_err!("{} is not among the steps of its function", step.name());
        }
        if let Some(progress) = Progress::of(self.context.session_config()) {
            let rows = |plan| estimated_rows(plan).map(|rows| rows as u64);
            progress.begin(self.run.id.0, step.name(), input.map(rows));
        }
        Ok(())
    }

    async fn round<S: Step>(
        &self,
        measured_as: &'static str,
        step: S,
        portion: Option<Portion>,
    ) -> Result<Vec<S::Report>> {
        let started = Instant::now();
        self.begin(&step, portion.as_ref().and_then(|portion| portion.plans.first()))?;
        let step: Arc<dyn AnyStep> = Arc::new(step);
        let over =
            |input| Arc::new(StepExec::new(self.run.clone(), step.clone(), input, None)) as Plan;
        let senders = match portion {
            Some(portion) => {
                self.placement.by_task(portion.plans.into_iter().map(Some).map(over).collect())?
            }
            None => over(None),
        };
        let shuffle = self.placement.shuffle(repartition(senders, self.run.per_executor)?)?;
        let notes = select_all(
            self.placement.execute(Arc::new(ReceiveExec::new(self.run.clone(), shuffle))).await?,
        );
        let notes: Vec<_> = notes.try_collect().await?;
        let mut receipts: Vec<(_, Receipt)> =
            notes.iter().flat_map(notes_in).map(split_trailer).collect::<Result<_>>()?;
        receipts.sort_by_key(|(_, receipt)| receipt.partition);
        let answered = receipts.iter().filter(|(report, _)| !report.is_empty());
        if !answered.map(|(_, receipt)| receipt.partition.0).eq(0..self.partitions()) {
            return Err(incomplete());
        }

        let (mut reports, mut sent, mut received) = (Vec::new(), 0, 0);
        for (report, receipt) in receipts {
            let (report, mut envelope): (_, Envelope) = split_trailer(report)?;
            envelope.counts.insert(BYTES_SPILLED.0.into(), receipt.bytes_spilled);
            self.measure(measured_as, Measures { counts: envelope.counts, ..Measures::default() });
            reports.push(from_bytes(report)?);
            (sent, received) = (sent + envelope.sent, received + receipt.received);
        }
        if sent != received {
            return exec_err!("pknn: {sent} blocks were sent but {received} arrived.");
        }
        self.measure(measured_as, Measures { time: started.elapsed(), ..Measures::default() });
        Ok(reports)
    }

    /// Starts the last step, and returns the streams of its result.
    pub(super) async fn stream(
        &self,
        step: Arc<dyn AnyStep>,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        let Assignment { outline, schema, work_tables, tail, .. } = &self.assignment;
        let input =
            outline.streams_input.then(|| work_tables.ready(&outline.inputs[0])).transpose()?;
        let input = input.map(|input| self.streamed.get_or_init(|| input).clone());
        self.begin(&*step, input.as_ref())?;
        let step: Plan =
            Arc::new(StepExec::new(self.run.clone(), step, input, Some(schema.clone())));
        let plan = tail.iter().try_fold(step, |plan, operator| with_child(operator, plan))?;
        self.placement.execute(plan).await
    }

    /// To be called once every stream of the last step has ended.
    pub(super) async fn finish(&self, last: &dyn AnyStep, started: Instant) -> Result<()> {
        self.measure(last.name(), Measures { time: started.elapsed(), ..Measures::default() });
        let Assignment { analysis, outline, .. } = &self.assignment;
        self.streamed.get().inspect(|ran| analysis.record(&outline.inputs[0], ran));
        last.conclude_encoded(&self.round(last.name(), Finish, None).await?)
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        Progress::of(self.context.session_config()).inspect(|progress| progress.end(self.run.id.0));
    }
}

fn incomplete() -> DataFusionError {
    exec_datafusion_err!("pknn: a partition did not answer.")
}
