//! One execution of a coordinator operator: its attempts, and then its output.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::Coordinator;
use super::coordinator::Assignment;
use super::executions::Batches;
use super::placement::{InProcess, Placement, WorkerLost};
use crate::common::bytes_of;

/// Workers' output is held back until there is this much, so that a small result, such as an
/// aggregate's, survives the loss of a worker at any time.
const HELD_BYTES: usize = 1 << 20;

/// Returns the streams of the result, each of which keeps the partitions alive.
pub(super) async fn execute(
    assignment: Assignment,
    context: Arc<TaskContext>,
) -> Result<Vec<Batches>> {
    let (assignment, context) = (&assignment, &context);
    let Some(workers) = &assignment.workers else {
        return attempt(assignment, context, Arc::new(InProcess::new(context))).await;
    };
    let mut lost = Vec::new();
    loop {
        let placement = workers.enlist(context, &lost).await?;
        if let Some(last) = lost.last() {
            log::warn!(target: "pknn", "{last}; running again on the other {}.", placement.executors());
        }
        match async { hold_back(attempt(assignment, context, placement).await?).await }.await {
            Ok(batches) => return Ok(vec![batches]),
            Err(error) => lost.push(WorkerLost::behind(&error).cloned().ok_or(error)?),
        }
    }
}

async fn attempt(
    assignment: &Assignment,
    context: &Arc<TaskContext>,
    placement: Arc<dyn Placement>,
) -> Result<Vec<Batches>> {
    assignment.analysis.steps.clear();
    let coordinator = Coordinator::start(context, placement, assignment.clone()).await?;
    let (step, started) = (assignment.algorithm.prepare(&coordinator).await?, Instant::now());
    let streams = coordinator.stream(step.clone()).await?;
    let shared = Arc::new((coordinator, step, AtomicUsize::new(streams.len())));
    let streams = streams.into_iter().map(|batches| {
        let shared = shared.clone();
        let close = async move {
            let (coordinator, step, open_streams) = &*shared;
            let is_last = open_streams.fetch_sub(1, Ordering::AcqRel) == 1;
            if is_last { coordinator.finish(&**step, started).await.err().map(Err) } else { None }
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
