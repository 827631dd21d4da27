//! One query's resident state in one process, and the registry through which steps find it.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use parking_lot::Mutex;
use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

use super::budget::{self, Workspace};
use super::driver::LeaseSignal;
use super::mailboxes::Store;
use super::morsels::{Morsels, Vacancies};
use crate::common::{memory_limit, thread_pool, with_config};

/// Names one attempt at one query, in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct RunId(pub u128);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x}", self.0 as u32)
    }
}

/// By run and number. Weak, so that an executor ends with its lease.
type Executors = HashMap<(RunId, usize), Weak<Executor>>;

static EXECUTORS: LazyLock<Mutex<Executors>> = LazyLock::new(Mutex::default);

pub(super) struct Executor {
    run: RunId,
    /// For reading inputs.
    pub context: Arc<TaskContext>,
    pub threads: Arc<ThreadPool>,
    pub vacancies: Vacancies,
    pub free_at_start: usize,
    pub lease: LeaseSignal,
    workspace: MemoryReservation,
    /// What the largest rows take to work on, most first.
    largest_rows: Mutex<Vec<usize>>,
    partitions: OnceLock<Vec<Resident>>,
}

/// What one partition keeps between steps.
pub(super) struct Resident {
    pub store: Mutex<Store>,
    pub morsels: Morsels,
    pub held: Mutex<Option<Box<dyn Any + Send>>>,
    /// The last step streams rows, so its report waits here.
    pub last_report: Mutex<Option<Vec<u8>>>,
}

impl Executor {
    pub fn open(
        run: RunId,
        number: usize,
        batch_size: usize,
        lease: LeaseSignal,
        context: &TaskContext,
    ) -> Result<Arc<Self>> {
        let (pool, threads) = (context.memory_pool(), context.session_config().target_partitions());
        let executor = Arc::new(Self {
            run,
            lease,
            threads: thread_pool(threads)?,
            vacancies: Vacancies::new(threads),
            context: Arc::new(for_reading(context, batch_size)),
            free_at_start: available(&**pool),
            workspace: MemoryConsumer::new("pknn workspace").register(pool),
            largest_rows: Mutex::default(),
            partitions: OnceLock::new(),
        });
        let mut executors = EXECUTORS.lock();
        executors.retain(|_, executor| executor.strong_count() > 0);
        executors.insert((run, number), Arc::downgrade(&executor));
        Ok(executor)
    }

    pub fn find(run: RunId, number: usize) -> Result<Arc<Self>> {
        let executor = EXECUTORS.lock().get(&(run, number)).and_then(Weak::upgrade);
        executor.ok_or_else(|| {
            exec_datafusion_err!(
                "pknn: this query's rows are gone; it was cancelled, or its worker restarted."
            )
        })
    }

    /// The coordinator chooses the number of partitions after it has heard from every executor.
    pub fn partitions(&self, count: usize) -> &[Resident] {
        self.partitions.get_or_init(|| {
            let capacity = budget::store_bytes(self.free_at_start, count);
            let store = || Mutex::new(Store::new(&self.context.runtime_env(), capacity));
            (0..count)
                .map(|_| Resident {
                    store: store(),
                    morsels: Morsels::default(),
                    held: Mutex::default(),
                    last_report: Mutex::default(),
                })
                .collect()
        })
    }

    /// Reserves up to `wanted` for each partition, and returns what each got.
    pub fn claim(&self, wanted: Workspace, partitions: usize) -> Result<Workspace> {
        let pool = &**self.context.memory_pool();
        let held = self.workspace.size();
        let share = Workspace::share_of(available(pool).saturating_add(held), partitions);
        let mut granted = wanted.min(share.max(Workspace(held / partitions)));
        if self.workspace.try_resize(granted.0 * partitions).is_err() {
            spill_blocks(pool, usize::MAX)?;
            // Another query may have claimed the same bytes meanwhile.
            while self.workspace.try_resize(granted.0 * partitions).is_err() && granted.0 > 0 {
                granted.0 /= 2;
            }
        }
        Ok(granted)
    }

    /// Notes a row that takes so many `bytes` to work on. Fails with the free memory that is needed,
    /// since each partition may come to one of the largest rows at the same time.
    pub fn admit_row(&self, bytes: usize) -> Result<(), usize> {
        let mut largest = self.largest_rows.lock();
        largest.push(bytes);
        largest.sort_unstable_by(|a, b| b.cmp(a));
        largest.truncate(self.stores().count());
        let needed = budget::free_for_rows(largest.iter().sum());
        if needed > self.free_at_start { Err(needed) } else { Ok(()) }
    }

    /// Each partition's.
    pub fn workspace(&self) -> Workspace {
        Workspace(self.workspace.size() / self.stores().count().max(1))
    }

    fn stores(&self) -> impl Iterator<Item = &Mutex<Store>> {
        self.partitions.get().into_iter().flatten().map(|partition| &partition.store)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.partitions.take();
        self.workspace.free();
        log::debug!(target: "pknn", "query {}: released", self.run);
    }
}

pub(super) fn for_reading(context: &TaskContext, batch_size: usize) -> TaskContext {
    let mut config = context.session_config().clone().with_batch_size(batch_size);
    // Each of an input's partitions must read its own files: its rows are numbered by partition, and a
    // worker runs only some.
    config.options_mut().execution.enable_file_stream_work_stealing = false;
    with_config(context, config)
}

fn executors_in(pool: &dyn MemoryPool) -> Vec<Arc<Executor>> {
    let mut executors: Vec<_> = EXECUTORS.lock().values().filter_map(Weak::upgrade).collect();
    executors.retain(|executor| std::ptr::addr_eq(&**executor.context.memory_pool(), pool));
    executors
}

/// Spills so many `bytes` of the blocks that partitions keep in `pool`, or all that they can.
pub(crate) fn spill_blocks(pool: &dyn MemoryPool, mut bytes: usize) -> Result<()> {
    for executor in executors_in(pool) {
        let partitions = executor.stores().count();
        for (at, store) in executor.stores().enumerate() {
            let mut store = store.lock();
            let held = store.resident_bytes();
            if bytes > 0 && held > 0 {
                store.spill_down_to(held.saturating_sub(bytes.div_ceil(partitions - at)))?;
                bytes = bytes.saturating_sub(held - store.resident_bytes());
            }
        }
    }
    Ok(())
}

/// Free memory, counting what any query's partitions could spill.
fn available(pool: &dyn MemoryPool) -> usize {
    let spillable = |executor: &Arc<Executor>| {
        executor.stores().map(|store| store.lock().resident_bytes()).sum::<usize>()
    };
    let spillable: usize = executors_in(pool).iter().map(spillable).sum();
    memory_limit(pool).saturating_sub(pool.reserved().saturating_sub(spillable))
}
