//! One execution of a head operator: its attempts, and then its output.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::head_exec::Job;
use super::placement::{InProcess, Placement, WorkerLost};
use super::{Head, bytes_of};

pub(super) type Batches = BoxStream<'static, Result<arrow::array::RecordBatch>>;

/// Workers' output is held back until there is this much, so that a small result, such as an
/// aggregate's, survives the loss of a worker at any time.
const HELD_BYTES: usize = 1 << 20;

/// Returns the streams of the result, each of which keeps the lanes alive.
pub(super) async fn execute(job: &Job, context: &Arc<TaskContext>) -> Result<Vec<Batches>> {
    let Some(workers) = &job.workers else {
        return attempt(job, context, Arc::new(InProcess::new(context))).await;
    };
    let mut lost = Vec::new();
    loop {
        let placement = workers.enlist(context, &lost).await?;
        if let Some(last) = lost.last() {
            log::warn!(target: "pknn", "{last}; running again on the other {}.", placement.sites());
        }
        match async { hold_back(attempt(job, context, placement).await?).await }.await {
            Ok(batches) => return Ok(vec![batches]),
            Err(error) => lost.push(WorkerLost::behind(&error).cloned().ok_or(error)?),
        }
    }
}

async fn attempt(
    job: &Job,
    context: &Arc<TaskContext>,
    placement: Arc<dyn Placement>,
) -> Result<Vec<Batches>> {
    job.tally.clear();
    let head = Head::start(context, placement, job.workers.clone(), job.tally.clone()).await?;
    let step = job.algorithm.prepare(&head).await?;
    let (input, started) = (job.algorithm.streamed_input(), Instant::now());
    let streams = head.stream(step.clone(), input, job.algorithm.schema(), &job.tail).await?;

    let shared = Arc::new((head, step, AtomicUsize::new(streams.len())));
    let streams = streams.into_iter().map(|batches| {
        let shared = shared.clone();
        let close = async move {
            let (head, step, open_streams) = &*shared;
            let is_last = open_streams.fetch_sub(1, Ordering::AcqRel) == 1;
            if is_last { head.finish(&**step, started).await.err().map(Err) } else { None }
        };
        batches.chain(stream::once(close).filter_map(std::future::ready)).boxed()
    });
    Ok(streams.collect())
}

async fn hold_back(streams: Vec<Batches>) -> Result<Batches> {
    let (mut rest, mut held, mut bytes) = (stream::select_all(streams).fuse(), Vec::new(), 0);
    while bytes < HELD_BYTES
        && let Some(batch) = rest.try_next().await?
    {
        bytes += batch.num_rows() + batch.columns().iter().map(bytes_of).sum::<usize>();
        held.push(Ok(batch));
    }
    Ok(stream::iter(held).chain(rest).boxed())
}
