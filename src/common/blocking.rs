//! The one bridge from DataFusion's synchronous planning hooks to asynchronous reads.

use std::sync::LazyLock;
use std::{io, panic, thread};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor, worker_index};
use tokio::task::block_in_place;

/// Lives as long as the process, since an object store keeps the connections made on it.
static HELPER: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("pknn-plan").enable_all().build()
});

fn helper() -> Result<&'static Runtime> {
    HELPER.as_ref().map_err(|error| exec_datafusion_err!("cannot start a thread: {error}"))
}

/// Runs `future` where the connections that were made while planning live, until it is dropped.
pub(crate) async fn on_helper<T: Send + 'static>(
    future: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let task = {
        let _inside = helper()?.enter();
        SpawnedTask::spawn(future)
    };
    task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

/// Waits for `future` without needing the caller's runtime, which may have only this thread.
pub(crate) fn wait_for<T: Send>(future: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let helper = helper()?;
    let wait = || {
        let outcome = thread::scope(|scope| scope.spawn(|| helper.block_on(future)).join());
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    };
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        // Only a worker has other tasks to hand over. On another thread, a `LocalSet` would panic.
        Ok(RuntimeFlavor::MultiThread) if worker_index().is_some() => block_in_place(wait),
        _ => wait(),
    }
}
