//! Runs blocking code on a thread of its own as a stream, so that steps read as plain loops and
//! never hold up the host's runtime.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;

use futures::future::OptionFuture;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};

/// Ends when its executor's lease does. A worker's plan cache may keep a cancelled query's streams
/// for minutes, so their being dropped is not signal enough.
pub(super) type LeaseSignal = watch::Receiver<()>;

/// The thread's end of its stream. Once the stream is dropped or the lease ends, every method fails.
pub(super) struct Driver {
    sender: mpsc::Sender<Vec<RecordBatch>>,
    lease: Option<LeaseSignal>,
    runtime: Handle,
}

impl Driver {
    pub fn check_cancelled(&self) -> Result<()> {
        let lease_has_ended = self.lease.as_ref().is_some_and(|lease| lease.has_changed().is_err());
        if lease_has_ended || self.sender.is_closed() { Err(cancelled()) } else { Ok(()) }
    }

    /// Waits while the previous batches are unread.
    pub fn output(&self, batches: Vec<RecordBatch>) -> Result<()> {
        self.wait_for(self.sender.send(batches))?.map_err(|_| cancelled())
    }

    /// Polls `input` on this thread.
    pub fn next<T>(
        &self,
        input: &mut (impl Stream<Item = Result<T>> + Unpin),
    ) -> Option<Result<T>> {
        self.wait_for(input.next()).unwrap_or_else(|error| Some(Err(error)))
    }

    pub fn wait_for<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let mut lease = self.lease.clone();
        let lease_ended = OptionFuture::from(lease.as_mut().map(LeaseSignal::changed));
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.sender.closed() => Err(cancelled()),
                Some(_) = lease_ended => Err(cancelled()),
                value = future => Ok(value),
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
    lease: Option<LeaseSignal>,
    work: impl FnOnce(&Driver) -> Result<()> + Send + 'static,
) -> SendableRecordBatchStream {
    let start = async move {
        let (sender, mut receiver) = mpsc::channel(1);
        let (finished, outcome) = oneshot::channel();
        let driver = Driver { sender, lease, runtime: Handle::current() };
        super::driver_threads::spawn(move || drop(finished.send(work(&driver))))?;
        let waves = stream::poll_fn(move |context| receiver.poll_recv(context));
        // A panic must not look like the end of the rows.
        let failure = async {
            outcome
                .await
                .unwrap_or_else(|_| internal_err!("a pknn partition panicked"))
                .err()
                .map(Err)
        };
        let failure = stream::once(failure).filter_map(std::future::ready);
        Ok::<_, DataFusionError>(waves.flat_map(stream::iter).map(Ok).chain(failure))
    };
    Box::pin(cooperative(RecordBatchStreamAdapter::new(
        schema,
        Box::pin(stream::once(start).try_flatten()),
    )))
}
