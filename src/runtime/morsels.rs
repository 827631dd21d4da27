//! Keeps every thread of a process busy: a partition that runs out of work takes the next *morsel*
//! of another's, be that a cell, a block or a batch of the input, and then lends its core to their tasks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use datafusion::error::Result;
use parking_lot::Mutex;

use super::input::Feed;
use super::{Partition, PartitionId};

/// What is left of one partition's work in a round.
#[derive(Default)]
pub(super) struct Morsels {
    next_cell: AtomicUsize,
    pub feed: tokio::sync::Mutex<Option<Feed>>,
}

impl Morsels {
    /// To be called once every partition has finished the round.
    pub fn reset(&self) {
        self.next_cell.store(0, Relaxed);
        self.feed.blocking_lock().take();
    }
}

/// How many of a query's threads in this process have nothing to do.
pub(super) struct Vacancies(AtomicIsize);

/// Fills a vacancy while it lasts.
pub(super) struct Busy<'a>(&'a Vacancies);

impl Vacancies {
    pub fn new(threads: usize) -> Self {
        Self(AtomicIsize::new(threads as isize))
    }

    pub fn fill(&self) -> Busy<'_> {
        self.0.fetch_sub(1, Relaxed);
        Busy(self)
    }

    fn try_fill(&self) -> Option<Busy<'_>> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |left| (left > 0).then(|| left - 1));
        taken.ok().map(|_| Busy(self))
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}

impl Partition<'_> {
    /// This partition, and then the others of its process.
    pub(super) fn own_and_siblings(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let (own, count) = (self.id.0, self.operator.run.per_executor);
        (0..count).map(move |step| PartitionId(own / count * count + (own + step) % count))
    }

    /// Visits the partition's own cells, and then those of its siblings that nobody has begun. Through
    /// the partition that `visit` is given, a cell's mailboxes are its owner's. Once in a step.
    pub fn for_each_cell<C: Copy>(
        &self,
        cells_of: impl Fn(PartitionId) -> Vec<C>,
        mut visit: impl FnMut(&Partition, C) -> Result<()>,
    ) -> Result<()> {
        for owner in self.own_and_siblings() {
            let (cells, next) = (cells_of(owner), &self.resident_of(owner).morsels.next_cell);
            while let Some(&cell) = cells.get(next.fetch_add(1, Relaxed)) {
                visit(&Partition { cell_owner: owner, ..*self }, cell)?;
            }
        }
        Ok(())
    }

    /// Runs `work` on the session's threads, where idle ones can help through rayon.
    pub fn compute<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.check_cancelled()?;
        self.executor.threads.install(work)
    }

    /// Works through the items on this thread, and on any that fall idle. `work` must not use rayon.
    pub fn compute_each<I: Send, T: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.check_cancelled()?;
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let pending = Mutex::new(items.into_iter().zip(&mut results));
        let next = || pending.lock().next();
        let work_off = || {
            while let Some((item, result)) = next() {
                *result = Some(work(item));
            }
        };
        self.executor.threads.in_place_scope(|scope| {
            while let Some((item, result)) = next() {
                let left = pending.lock().len();
                for busy in (0..left).map_while(|_| self.executor.vacancies.try_fill()) {
                    scope.spawn(move |_| {
                        work_off();
                        drop(busy);
                    });
                }
                *result = Some(work(item));
            }
        });
        results.into_iter().flatten().collect()
    }
}
