//! The threads that do the work while Python waits, and what a fork or an exit does to them.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;
use std::{fs, io, process, thread};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::disk_manager::DiskManager;
use parking_lot::Mutex;
use pknn::standalone::{finish_commits, plain_message};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Planning recurses over a statement's depth. Only what it reaches takes memory.
const STACK_BYTES: usize = 128 << 20;
const TICK: Duration = Duration::from_millis(100);
/// For the threads of a dropped query to let go of Python's objects.
const CLEAN_UP: Duration = Duration::from_millis(200);

pyo3::create_exception!(
    pknn,
    Error,
    PyValueError,
    "A call or statement that pknn refused, or that failed."
);

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .thread_name("pknn")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
});
/// The process that started the threads, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static IS_EXITING: LazyLock<watch::Sender<bool>> = LazyLock::new(|| watch::Sender::new(false));
static WAS_CUT_SHORT: AtomicBool = AtomicBool::new(false);
static DISKS: Mutex<Vec<Weak<DiskManager>>> = Mutex::new(Vec::new());

pub fn raised(error: DataFusionError) -> PyErr {
    Error::new_err(plain_message(&error))
}

pub fn is_forked() -> bool {
    ![0, process::id()].contains(&OWNER.load(SeqCst))
}

pub fn runtime() -> PyResult<&'static Runtime> {
    if is_forked() {
        return Err(PyRuntimeError::new_err(
            "pknn cannot run in a fork of a process that has used it, since its threads are gone. \
             Use multiprocessing.get_context('spawn'), or fork before the first call.",
        ));
    }
    OWNER.store(process::id(), SeqCst);
    RUNTIME.as_ref().map_err(|error| Error::new_err(format!("cannot start threads: {error}")))
}

/// Is not dropped in a fork, where that could wait for ever, or delete the parent's temporary files.
pub struct Owned<T>(ManuallyDrop<Option<T>>);

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Some(value)))
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<T> DerefMut for Owned<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only dropping takes it")
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !is_forked() {
            self.0.take();
        }
    }
}

/// Work in the background. Dropping this stops it.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> PyResult<Self> {
        let (runtime, mut is_exiting) = (runtime()?, IS_EXITING.subscribe());
        Ok(Self(runtime.spawn(async move {
            tokio::select! {
                outcome = work => outcome,
                _ = is_exiting.wait_for(|&it| it) => Err(DataFusionError::Execution("Python is exiting.".into())),
            }
        })))
    }

    pub async fn outcome(&mut self) -> Result<T> {
        (&mut self.0)
            .await
            .map_err(|error| DataFusionError::Execution(format!("a fault in pknn: {error}")))?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        WAS_CUT_SHORT.fetch_or(!self.0.is_finished(), SeqCst);
        self.0.abort();
    }
}

/// Waits without the GIL. Ten times a second it calls `tick`, and lets Python handle its signals.
pub fn wait<T: Send>(
    tick: &Bound<PyAny>,
    outcome: impl Future<Output = Result<T>> + Send,
) -> PyResult<T> {
    let (runtime, mut outcome) = (runtime()?, Box::pin(outcome));
    loop {
        tick.py().check_signals()?;
        match tick
            .py()
            .detach(|| runtime.block_on(async { tokio::time::timeout(TICK, &mut outcome).await }))
        {
            Ok(outcome) => return outcome.map_err(raised),
            Err(_) => tick.call0()?,
        };
    }
}

/// Does the `work` in the background, and [waits](wait) for it.
pub fn run<T: Send + 'static>(
    tick: &Bound<PyAny>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    wait(tick, Task::spawn(work)?.outcome())
}

pub fn remove_at_exit(disks: &Arc<DiskManager>) {
    let mut all = DISKS.lock();
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(disks));
}

/// Runs as Python exits, after which no thread may call it.
#[pyfunction]
pub fn stop_all(py: Python) {
    let Some(runtime) =
        (OWNER.load(SeqCst) == process::id()).then(|| RUNTIME.as_ref().ok()).flatten()
    else {
        return;
    };
    py.detach(|| {
        let is_busy = IS_EXITING.receiver_count() > 0;
        IS_EXITING.send_replace(true);
        runtime.block_on(finish_commits());
        if is_busy || WAS_CUT_SHORT.load(SeqCst) {
            thread::sleep(CLEAN_UP);
        }
        for folder in
            DISKS.lock().iter().filter_map(Weak::upgrade).flat_map(|disks| disks.temp_dir_paths())
        {
            let _ = fs::remove_dir_all(folder);
        }
    });
}
