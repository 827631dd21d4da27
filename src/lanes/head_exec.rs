//! The operator that a function call becomes: it runs an algorithm's rounds, then streams its result.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::outline::{Tally, outline};
use super::{AnyStep, Counter, Head};
use crate::operator::{operator_methods, properties};

#[async_trait]
pub(crate) trait Algorithm: Debug + Send + Sync {
    /// The operator's name in `EXPLAIN`.
    fn name(&self) -> &'static str;
    fn settings(&self) -> Vec<(&'static str, String)>;
    /// The steps that `EXPLAIN` lists, in the order they run.
    fn steps(&self) -> Vec<&'static str>;
    /// The counters that `EXPLAIN ANALYZE` shows even at 0.
    fn counters(&self) -> &'static [Counter];
    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>>;
    fn schema(&self) -> SchemaRef;

    /// Runs every step but the last, and returns that one unless the result is empty.
    async fn prepare(&self, head: &Head) -> Result<Option<Arc<dyn AnyStep>>>;
}

type SharedOutput = Shared<BoxFuture<'static, Result<Arc<Output>, Arc<DataFusionError>>>>;

#[derive(Clone, Debug)]
pub(crate) struct HeadExec {
    algorithm: Arc<dyn Algorithm>,
    outline: Vec<Arc<dyn ExecutionPlan>>,
    tally: Arc<Tally>,
    /// Each partition's claim on the current execution, until it is executed. Afterwards only
    /// the streams own the execution, so dropping them ends it.
    unclaimed: Arc<Mutex<Vec<Option<SharedOutput>>>>,
    properties: Arc<PlanProperties>,
}

impl HeadExec {
    pub fn new(algorithm: Arc<dyn Algorithm>, partitions: usize) -> Self {
        let tally = Arc::default();
        Self {
            outline: outline(&algorithm.steps(), &algorithm.inputs(), &tally),
            properties: properties(algorithm.schema(), partitions),
            unclaimed: Arc::new(Mutex::new(vec![None; partitions])),
            algorithm,
            tally,
        }
    }

    /// A partition that is executed again starts a new execution.
    fn claim(&self, partition: usize, context: Arc<TaskContext>) -> Option<SharedOutput> {
        let mut unclaimed = self.unclaimed.lock();
        if unclaimed.get(partition)?.is_none() {
            let output = Output::prepare(
                self.algorithm.clone(),
                self.tally.clone(),
                unclaimed.len(),
                context,
            );
            unclaimed.fill(Some(
                output.map(|output| output.map(Arc::new).map_err(Arc::new)).boxed().shared(),
            ));
        }
        unclaimed[partition].take()
    }
}

/// One execution, once only its last step is left.
struct Output {
    head: Head,
    last_step: Option<&'static str>,
    started: Instant,
    /// By partition.
    streams: Mutex<Vec<Vec<SendableRecordBatchStream>>>,
    open_partitions: AtomicUsize,
}

impl Output {
    async fn prepare(
        algorithm: Arc<dyn Algorithm>,
        tally: Arc<Tally>,
        partitions: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        tally.clear();
        let head = Head::start(&context, tally).await?;
        let step = algorithm.prepare(&head).await?;
        let last_step = step.as_ref().map(|step| step.name());
        let mut streams: Vec<Vec<_>> = (0..partitions).map(|_| Vec::new()).collect();
        if let Some(step) = step {
            for (lane, stream) in head.stream(step, algorithm.schema())?.into_iter().enumerate() {
                streams[lane % partitions].push(stream);
            }
        }
        Ok(Self {
            head,
            last_step,
            started: Instant::now(),
            streams: Mutex::new(streams),
            open_partitions: partitions.into(),
        })
    }

    async fn close_partition(&self) -> Result<()> {
        match self.last_step {
            Some(step) if self.open_partitions.fetch_sub(1, Ordering::AcqRel) == 1 => {
                self.head.finish(step, self.started).await
            }
            _ => Ok(()),
        }
    }
}

impl DisplayAs for HeadExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let settings: Vec<_> = self
            .algorithm
            .settings()
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", settings.join("\n")),
            _ => write!(f, "{}: {}", self.name(), settings.join(", ")),
        }
    }
}

impl ExecutionPlan for HeadExec {
    operator_methods!(outline);

    fn name(&self) -> &str {
        self.algorithm.name()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let output = self
            .claim(partition, context)
            .ok_or_else(|| internal_datafusion_err!("no partition {partition}"))?;
        let start = async move {
            let output = output.await.map_err(DataFusionError::Shared)?;
            let streams = std::mem::take(&mut output.streams.lock()[partition]);
            let close = async move { output.close_partition().await.err().map(Err) };
            Ok::<_, DataFusionError>(
                stream::select_all(streams)
                    .chain(stream::once(close).filter_map(std::future::ready)),
            )
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::once(start).try_flatten(),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.tally.totals(self.algorithm.counters()))
    }
}
