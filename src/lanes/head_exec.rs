//! The operator that a function call becomes: it runs an algorithm's rounds, then streams its result.

use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::execution::{Batches, execute};
use super::outline::{Tally, outline};
use super::placement::{Workers, workers_of};
use super::portions::can_read;
use super::{AnyStep, Counter, Head};
use crate::operator::{operator_methods, properties, with_child};

type Plan = Arc<dyn ExecutionPlan>;

#[async_trait]
pub(crate) trait Algorithm: Debug + Send + Sync {
    /// The operator's name in `EXPLAIN`.
    fn name(&self) -> &'static str;
    fn settings(&self) -> Vec<(&'static str, String)>;
    /// The steps that `EXPLAIN` lists, in the order they run.
    fn steps(&self) -> Vec<&'static str>;
    /// The counters that `EXPLAIN ANALYZE` shows even at 0.
    fn counters(&self) -> &'static [Counter];
    fn inputs(&self) -> Vec<Plan>;
    fn schema(&self) -> SchemaRef;

    /// An input that the last step reads as it goes.
    fn streamed_input(&self) -> Option<Plan> {
        None
    }

    /// Whether each lane's result follows its share of the input, so that it can be read [`InOrder`].
    fn keeps_order(&self) -> bool {
        false
    }

    /// Runs every step but the last, and returns that one.
    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>>;
}

/// The session extension of a plan whose rows an outer call is to number.
pub(crate) struct InOrder;

fn is_in_order(algorithm: &dyn Algorithm, config: &SessionConfig) -> bool {
    algorithm.keeps_order() && config.get_extension::<InOrder>().is_some()
}

#[derive(Clone, Debug)]
pub(super) struct Job {
    pub algorithm: Arc<dyn Algorithm>,
    pub workers: Option<Arc<dyn Workers>>,
    /// Operators of the outer query that workers run on their own output, lowest first.
    pub tail: Vec<Plan>,
    pub tally: Arc<Tally>,
}

/// An execution's streams by partition, once only its last step is left.
type Output =
    Shared<BoxFuture<'static, Result<Arc<Mutex<Vec<Vec<Batches>>>>, Arc<DataFusionError>>>>;

#[derive(Clone, Debug)]
pub(crate) struct HeadExec {
    job: Job,
    config: SessionConfig,
    outline: Vec<Plan>,
    /// Each partition's claim on the current execution, until it is executed. Afterwards only
    /// the streams own the execution, so dropping them ends it.
    unclaimed: Arc<Mutex<Vec<Option<Output>>>>,
    properties: Arc<PlanProperties>,
}

impl HeadExec {
    pub fn new(algorithm: Arc<dyn Algorithm>, config: &SessionConfig) -> Self {
        let (tally, streamed) = (Arc::default(), algorithm.streamed_input());
        // Rows that only this process can read gain nothing from a trip to the workers and back.
        let workers = workers_of(config)
            .filter(|workers| streamed.is_none_or(|input| can_read(&**workers, &input)));
        // Workers' results arrive interleaved.
        let workers = workers.filter(|_| !is_in_order(&*algorithm, config));
        Self {
            outline: outline(&algorithm.steps(), &algorithm.inputs(), &tally),
            properties: properties(algorithm.schema(), config.target_partitions()),
            unclaimed: Arc::default(),
            config: config.clone(),
            job: Job { algorithm, workers, tail: Vec::new(), tally },
        }
    }

    /// This operator and then `operators`, lowest first, as one, if it has workers that can run
    /// them. Each must be right when run on any share of its input.
    pub fn followed_by(&self, operators: &[Plan]) -> Result<Option<Self>> {
        let (Some(workers), Some(top)) = (&self.job.workers, operators.last()) else {
            return Ok(None);
        };
        let mut joined = Self {
            properties: top.properties().clone(),
            unclaimed: Arc::default(),
            ..self.clone()
        };
        let mut plan: Plan = Arc::new(EmptyExec::new(self.schema()));
        for operator in operators {
            plan = with_child(operator, plan)?;
            joined.job.tail.push(plan.clone());
        }
        Ok(workers.can_run(&plan).then_some(joined))
    }

    /// A partition that is executed again starts a new execution.
    fn claim(&self, partition: usize, context: Arc<TaskContext>) -> Option<Output> {
        let (mut unclaimed, partitions) =
            (self.unclaimed.lock(), self.properties.partitioning.partition_count());
        if unclaimed.get(partition).is_none_or(Option::is_none) {
            let job = self.job.clone();
            let output = async move {
                let mut streams: Vec<Vec<_>> = (0..partitions).map(|_| Vec::new()).collect();
                for (number, stream) in execute(&job, &context).await?.into_iter().enumerate() {
                    streams[number % partitions].push(stream);
                }
                Ok(Arc::new(Mutex::new(streams)))
            };
            *unclaimed = vec![Some(output.boxed().shared()); partitions];
        }
        unclaimed.get_mut(partition)?.take()
    }
}

impl DisplayAs for HeadExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let mut settings = self.job.algorithm.settings();
        settings.extend(
            self.job.workers.as_ref().map(|workers| ("workers", workers.count().to_string())),
        );
        if !self.job.tail.is_empty() {
            let names: Vec<_> = self.job.tail.iter().map(|operator| operator.name()).collect();
            settings.push(("then_on_workers", format!("[{}]", names.join(", "))));
        }
        let settings: Vec<_> =
            settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", settings.join("\n")),
            _ => write!(f, "{}: {}", self.name(), settings.join(", ")),
        }
    }
}

impl ExecutionPlan for HeadExec {
    operator_methods!(outline);

    fn name(&self) -> &str {
        self.job.algorithm.name()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let output = self
            .claim(partition, context)
            .ok_or_else(|| internal_datafusion_err!("no partition {partition}"))?;
        let is_in_order = is_in_order(&*self.job.algorithm, &self.config);
        let start = async move {
            let streams = output.await.map_err(DataFusionError::Shared)?;
            let own = std::mem::take(&mut streams.lock()[partition]);
            Ok::<_, DataFusionError>(match is_in_order {
                true => stream::iter(own).flatten().left_stream(),
                false => stream::select_all(own).right_stream(),
            })
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::once(start).try_flatten(),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.job.tally.totals(self.job.algorithm.counters()))
    }
}
