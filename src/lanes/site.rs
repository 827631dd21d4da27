//! One query's resident state in one process, and the registry through which steps find it.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use super::budget::{self, Workspace};
use super::driver::LeaseSignal;
use super::store::Store;

/// Names one attempt at one query, in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct RunId(pub u128);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x}", self.0 as u32)
    }
}

/// By run and number. Weak, so that a site ends with its lease.
type Sites = HashMap<(RunId, usize), Weak<Site>>;

static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);
/// Queries that ask for the same number of threads share them.
static THREAD_POOLS: LazyLock<Mutex<HashMap<usize, Weak<ThreadPool>>>> =
    LazyLock::new(Mutex::default);

pub(super) struct Site {
    run: RunId,
    /// For reading inputs.
    pub context: Arc<TaskContext>,
    pub threads: Arc<ThreadPool>,
    pub free_at_start: usize,
    pub lease: LeaseSignal,
    workspace: MemoryReservation,
    lanes: OnceLock<Vec<Resident>>,
}

/// What one lane keeps between steps.
pub(super) struct Resident {
    pub store: Mutex<Store>,
    pub held: Mutex<Option<Box<dyn Any + Send>>>,
    /// The last step streams rows, so its report waits here.
    pub last_report: Mutex<Option<Vec<u8>>>,
}

impl Site {
    pub fn open(
        run: RunId,
        number: usize,
        batch_size: usize,
        lease: LeaseSignal,
        context: &TaskContext,
    ) -> Result<Arc<Self>> {
        let pool = context.memory_pool();

        let site = Arc::new(Self {
            run,
            lease,
            threads: thread_pool(context.session_config().target_partitions())?,
            context: Arc::new(for_reading(context, batch_size)),
            free_at_start: available(pool),
            workspace: MemoryConsumer::new("pknn workspace").register(pool),
            lanes: OnceLock::new(),
        });
        let mut sites = SITES.lock();
        sites.retain(|_, site| site.strong_count() > 0);
        sites.insert((run, number), Arc::downgrade(&site));
        Ok(site)
    }

    pub fn find(run: RunId, number: usize) -> Result<Arc<Self>> {
        let site = SITES.lock().get(&(run, number)).and_then(Weak::upgrade);
        site.ok_or_else(|| {
            exec_datafusion_err!(
                "pknn: this query's rows are gone; it was cancelled, or its worker restarted."
            )
        })
    }

    /// The head chooses the number of lanes after it has heard from every site.
    pub fn lanes(&self, count: usize) -> &[Resident] {
        self.lanes.get_or_init(|| {
            let capacity = budget::store_bytes(self.free_at_start, count);
            let store = || Mutex::new(Store::new(&self.context.runtime_env(), capacity));
            (0..count)
                .map(|_| Resident {
                    store: store(),
                    held: Mutex::default(),
                    last_report: Mutex::default(),
                })
                .collect()
        })
    }

    /// Reserves up to `wanted` for each lane, and returns what each got.
    pub fn claim(&self, wanted: Workspace, lanes: usize) -> Result<Workspace> {
        let pool = self.context.memory_pool();
        let held = self.workspace.size();
        let share = Workspace::share_of(available(pool).saturating_add(held), lanes);
        let mut granted = wanted.min(share.max(Workspace(held / lanes)));
        if self.workspace.try_resize(granted.0 * lanes).is_err() {
            for site in sites_in(pool) {
                site.stores().try_for_each(|store| store.lock().spill_down_to(0))?;
            }
            // Another query may have claimed the same bytes meanwhile.
            while self.workspace.try_resize(granted.0 * lanes).is_err() && granted.0 > 0 {
                granted.0 /= 2;
            }
        }
        Ok(granted)
    }

    /// Each lane's.
    pub fn workspace(&self) -> Workspace {
        Workspace(self.workspace.size() / self.stores().count().max(1))
    }

    fn stores(&self) -> impl Iterator<Item = &Mutex<Store>> {
        self.lanes.get().into_iter().flatten().map(|lane| &lane.store)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.lanes.take();
        self.workspace.free();
        log::debug!(target: "pknn", "query {}: released", self.run);
    }
}

pub(super) fn for_reading(context: &TaskContext, batch_size: usize) -> TaskContext {
    let mut config = context.session_config().clone().with_batch_size(batch_size);
    // Each partition must read its own files: rows are numbered by partition, and a worker runs
    // only some partitions.
    config.options_mut().execution.enable_file_stream_work_stealing = false;
    super::driver::with_config(context, config)
}

fn sites_in(pool: &Arc<dyn MemoryPool>) -> Vec<Arc<Site>> {
    let mut sites: Vec<_> = SITES.lock().values().filter_map(Weak::upgrade).collect();
    sites.retain(|site| Arc::ptr_eq(site.context.memory_pool(), pool));
    sites
}

/// Free memory, counting what any query's lanes could spill.
fn available(pool: &Arc<dyn MemoryPool>) -> usize {
    /// Beyond any machine, yet safe to multiply.
    const UNLIMITED: usize = usize::MAX >> 8;
    let MemoryLimit::Finite(limit) = pool.memory_limit() else { return UNLIMITED };
    let spillable =
        |site: &Arc<Site>| site.stores().map(|store| store.lock().resident_bytes()).sum::<usize>();
    let spillable: usize = sites_in(pool).iter().map(spillable).sum();
    limit.saturating_sub(pool.reserved().saturating_sub(spillable)).min(UNLIMITED)
}

pub(super) fn thread_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    let mut pools = THREAD_POOLS.lock();
    if let Some(pool) = pools.get(&threads).and_then(Weak::upgrade) {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|number| format!("pknn-cpu-{number}"));
    let pool =
        Arc::new(builder.build().map_err(|error| {
            exec_datafusion_err!("pknn: cannot start {threads} threads: {error}")
        })?);
    pools.insert(threads, Arc::downgrade(&pool));
    Ok(pool)
}
