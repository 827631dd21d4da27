//! Runs blocking code on a thread of its own as a stream, so that steps read as plain loops and
//! never hold up the host's runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

/// The thread's end of its stream. Once the stream is dropped, every method fails.
pub(super) struct Driver {
    sender: mpsc::Sender<Result<Vec<RecordBatch>>>,
    pub runtime: Handle,
}

impl Driver {
    pub fn check_cancelled(&self) -> Result<()> {
        if self.sender.is_closed() { Err(cancelled()) } else { Ok(()) }
    }

    /// Waits while the previous batches are unread.
    pub fn output(&self, batches: Vec<RecordBatch>) -> Result<()> {
        self.sender.blocking_send(Ok(batches)).map_err(|_| cancelled())
    }

    /// Polls `input` on this thread.
    pub fn next<T>(
        &self,
        input: &mut (impl Stream<Item = Result<T>> + Unpin),
    ) -> Option<Result<T>> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.sender.closed() => Some(Err(cancelled())),
                item = input.next() => item,
            }
        })
    }
}

fn cancelled() -> DataFusionError {
    exec_datafusion_err!("pknn: the query was cancelled.")
}

/// `work` starts when the stream is first polled.
pub(super) fn drive(
    schema: SchemaRef,
    work: impl FnOnce(&Driver) -> Result<()> + Send + 'static,
) -> SendableRecordBatchStream {
    let start = async move {
        let (sender, mut receiver) = mpsc::channel(1);
        let driver = Driver { sender, runtime: Handle::current() };
        thread::Builder::new().name("pknn-lane".into()).stack_size(STACK_BYTES).spawn(
            move || {
                // A panic must not look like the end of the rows.
                let outcome = catch_unwind(AssertUnwindSafe(|| work(&driver)));
                if let Err(error) = outcome
                    .unwrap_or_else(|_| Err(internal_datafusion_err!("a pknn lane panicked")))
                {
                    // With nobody listening there is nobody to tell.
                    let _ = driver.sender.blocking_send(Err(error));
                }
            },
        )?;
        let waves = stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok::<_, DataFusionError>(
            waves
                .map_ok(|batches| stream::iter(batches).map(Ok::<_, DataFusionError>))
                .try_flatten(),
        )
    };
    Box::pin(cooperative(RecordBatchStreamAdapter::new(
        schema,
        Box::pin(stream::once(start).try_flatten()),
    )))
}

/// A lane polls its input's whole plan, which may be deep.
const STACK_BYTES: usize = 8 << 20;

pub(super) fn with_config(context: &TaskContext, config: SessionConfig) -> TaskContext {
    TaskContext::new(
        context.task_id(),
        context.session_id(),
        config,
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    )
}
