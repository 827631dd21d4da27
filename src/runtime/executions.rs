//! Tells the executions of one operator apart.
//!
//! DataFusion starts each output partition by itself, and never says which belong together. So
//! partition 0 starts an execution, and answers for all its rows. Another partition takes a share only
//! if it comes with the very same context, and in time. Otherwise it is empty.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::DataFusionError;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{BoxFuture, Shared, WeakShared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::{Condvar, Mutex};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Gives each partition's streams, once only the last step is left.
type Start = BoxFuture<'static, Result<Arc<Mutex<Vec<Vec<Batches>>>>, Arc<DataFusionError>>>;

/// Partitions are started by tasks in any order, so one that is early waits this long for the first.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Executions {
    /// The latest for each context. Only the streams own an execution, so dropping them ends it.
    latest: Mutex<Vec<Execution>>,
    started: Condvar,
}

#[derive(Debug)]
struct Execution {
    context: Weak<TaskContext>,
    start: Option<WeakShared<Start>>,
    claims: Arc<Mutex<Claims>>,
}

/// The output partitions that take a share of an execution.
#[derive(Debug)]
struct Claims {
    partitions: Vec<usize>,
    /// Whether another execution has the same context, so that a claim may be meant for that.
    are_in_doubt: bool,
}

impl Executions {
    /// One of so many `partitions`: its share of the streams that `start` gives.
    pub fn streams(
        self: &Arc<Self>,
        [partition, partitions]: [usize; 2],
        context: Arc<TaskContext>,
        start: impl Future<Output = Result<Vec<Batches>>> + Send + 'static,
    ) -> impl Future<Output = Result<Vec<Batches>>> + Send + 'static {
        let claimed = match partition {
            0 => Some(Some(self.begin(partitions, &context, start))),
            _ => self.join(partition, &context, Duration::ZERO),
        };
        let executions = self.clone();
        async move {
            let join = move || executions.join(partition, &context, PATIENCE);
            let claimed = match claimed {
                None => SpawnedTask::spawn_blocking(join).await.ok().flatten(),
                claimed => claimed,
            };
            let Some(start) = claimed.flatten() else { return Ok(Vec::new()) };
            let streams = start.await.map_err(DataFusionError::Shared)?;
            Ok(std::mem::take(&mut streams.lock()[partition]))
        }
    }

    fn begin(
        &self,
        partitions: usize,
        context: &Arc<TaskContext>,
        start: impl Future<Output = Result<Vec<Batches>>> + Send + 'static,
    ) -> Shared<Start> {
        let (mut latest, context) = (self.latest.lock(), Arc::downgrade(context));
        latest.retain(|execution| execution.context.strong_count() > 0);
        let rival = latest.extract_if(.., |other| other.context.ptr_eq(&context)).next();
        let rival = rival.filter(|rival| rival.start().is_some());
        let are_in_doubt = rival.inspect(|it| it.claims.lock().are_in_doubt = true).is_some();
        let claims = Arc::new(Mutex::new(Claims { partitions: vec![0], are_in_doubt }));
        let share_out = {
            let claims = claims.clone();
            async move {
                let mut shares = Vec::from_iter((0..partitions).map(|_| Vec::new()));
                let (streams, claims) = (start.await?, claims.lock());
                let takers = if claims.are_in_doubt { &[0] } else { &claims.partitions[..] };
                for (stream, &taker) in streams.into_iter().zip(takers.iter().cycle()) {
                    shares[taker].push(stream);
                }
                Ok(Arc::new(Mutex::new(shares)))
            }
        };
        let start = share_out.boxed().shared();
        latest.push(Execution { context, start: start.downgrade(), claims });
        self.started.notify_all();
        start
    }

    /// None if no execution awaits the partition; none inside if that one has shared out its rows.
    fn join(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        patience: Duration,
    ) -> Option<Option<Shared<Start>>> {
        let (mut latest, deadline) = (self.latest.lock(), Instant::now() + patience);
        loop {
            if let Some(own) = latest.iter().find(|it| it.context.as_ptr() == Arc::as_ptr(context))
            {
                let partitions = &mut own.claims.lock().partitions;
                if let Err(at) = partitions.binary_search(&partition) {
                    partitions.insert(at, partition);
                    return Some(own.start());
                }
            }
            if patience.is_zero() || self.started.wait_until(&mut latest, deadline).timed_out() {
                return None;
            }
        }
    }
}

impl Execution {
    fn start(&self) -> Option<Shared<Start>> {
        self.start.as_ref()?.upgrade()
    }
}

/// One stream of all that `streams` gives, one after another if they are `in_order`.
pub(crate) fn merged(
    schema: SchemaRef,
    streams: impl Future<Output = Result<Vec<Batches>>> + Send + 'static,
    in_order: bool,
) -> SendableRecordBatchStream {
    let merge = move |streams: Vec<Batches>| match in_order {
        true => stream::iter(streams).flatten().left_stream(),
        false => stream::select_all(streams).right_stream(),
    };
    Box::pin(RecordBatchStreamAdapter::new(
        schema,
        stream::once(streams).map_ok(merge).try_flatten(),
    ))
}
