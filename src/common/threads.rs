//! The threads that a process's queries share for their heavy work.

use std::collections::{HashMap, VecDeque};
use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock, Weak, mpsc};

use datafusion::common::{Result, exec_datafusion_err};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// By their numbers of threads.
static POOLS: LazyLock<Mutex<HashMap<usize, Weak<ThreadPool>>>> = LazyLock::new(Mutex::default);

pub(crate) fn thread_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    let mut pools = POOLS.lock();
    if let Some(pool) = pools.get(&threads).and_then(Weak::upgrade) {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|number| format!("pknn-cpu-{number}"));
    let pool = builder.build().map(Arc::new);
    let pool = pool
        .map_err(|error| exec_datafusion_err!("pknn: cannot start {threads} threads: {error}"))?;
    pools.insert(threads, Arc::downgrade(&pool));
    Ok(pool)
}

/// A pool's threads, as one of several callers uses them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Helpers {
    pub threads: usize,
    pub callers: usize,
}

impl Helpers {
    /// Gives the results in order, and works only a few items ahead, or until their `weight` comes to 1. It
    /// blocks, so it is not for a thread of the pool.
    pub fn map<I: Send + 'static, T: Send + 'static>(
        self,
        items: impl Iterator<Item = Result<I>>,
        weight: impl Fn(&I) -> f64,
        work: impl Fn(I) -> Result<T> + Send + Sync + 'static,
    ) -> impl Iterator<Item = Result<T>> {
        let (mut items, work) = (items.fuse().peekable(), Arc::new(work));
        let (mut pending, mut pool) = (VecDeque::new(), None);
        let share = self.threads.div_ceil(self.callers);
        iter::from_fn(move || {
            while pending.len() < 2 * share
                && pending.iter().map(|(weight, _)| weight).sum::<f64>() < 1.0
                && let Some(item) = items.next()
            {
                if pending.is_empty() && (share == 1 || items.peek().is_none()) {
                    return Some(item.and_then(&*work));
                }
                let ((sender, result), work) = (mpsc::sync_channel(1), work.clone());
                let weight = item.as_ref().map_or(0.0, &weight);
                let job = AssertUnwindSafe(move || item.and_then(&*work));
                match pool.get_or_insert_with(|| thread_pool(self.threads).map_err(Arc::new)) {
                    Ok(pool) => pool.spawn_fifo(move || drop(sender.send(catch_unwind(job)))),
                    Err(error) => return Some(Err((&*error).into())),
                }
                pending.push_back((weight, result));
            }
            let result = pending.pop_front()?.1.recv().expect("a pool runs all its jobs");
            Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }
}
