//! A memory pool in which what can spill leaves room for what cannot.
//!
//! To spill, a sort or a table of groups needs about as much again. DataFusion's own pools let them take
//! everything first, and then fail the query.

use std::collections::HashMap;
use std::fmt;

use datafusion::common::{DataFusionError, Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

use crate::runtime::{BLOCKS, PINNED, spill_blocks};

/// A reservation that can spill is small up to one part in this many of a thread's share of the limit.
const SMALL_SHARE: usize = 32;
/// Small ones may pass the limit by one part in this many, so that a merge cannot starve them.
const OVERDRAFT_SHARE: usize = 8;
/// Blocks are spilled in writes of at least one part in this many of the limit.
const SPILLED_SHARE: usize = 32;

/// How the names of DataFusion's consumers start, and what users call them.
const OPERATORS: [(&str, &str); 11] = [
    ("ExternalSorter", "sorting rows this wide"),
    ("SortPreservingMerge", "sorting rows this wide"),
    ("TopK", "ORDER BY with this LIMIT"),
    ("PartitionedTopK", "a window's top rows"),
    (
        "AggregateStream",
        "an aggregate that keeps its values, such as median or array_agg, cannot spill. It",
    ),
    ("FinalHashAggregate", "one group of a GROUP BY"),
    ("SingleHashAggregate", "one group of a GROUP BY"),
    ("OrderedFinalAggregate", "one group of a GROUP BY"),
    (
        "HashJoinInput",
        "a join for NOT IN, or in a subquery whose rows are numbered, cannot spill. It",
    ),
    ("CrossJoin", "a cross join's first table"),
    ("RecursiveQuery", "one step of a recursive CTE"),
];

#[derive(Debug)]
pub(super) struct SharedPool {
    limit: usize,
    small_bytes: usize,
    usage: Mutex<Usage>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The blocks of pknn's partitions, which can be spilled for another's sake.
    Blocks,
    /// Spills only when it is refused.
    Spilling,
    Fixed,
}

impl Kind {
    fn of(consumer: &MemoryConsumer) -> Self {
        match consumer.can_spill() {
            true if consumer.name() == BLOCKS => Self::Blocks,
            true => Self::Spilling,
            false => Self::Fixed,
        }
    }
}

/// How many times its reservation a consumer counts. A sort reserves twice its rows already, but a table
/// of groups only what its functions report, which may be half of what they take.
fn weight(consumer: &MemoryConsumer) -> usize {
    if consumer.name().contains("Aggregate") { 2 } else { 1 }
}

#[derive(Debug, Default)]
struct Usage {
    reserved: usize,
    blocks: usize,
    /// By their weights.
    spilling: usize,
    fixed: usize,
    /// By consumer.
    each_spilling: HashMap<usize, usize>,
}

impl Usage {
    fn change(&mut self, consumer: &MemoryConsumer, mut bytes: isize) {
        self.reserved = self.reserved.saturating_add_signed(bytes);
        let sum = match Kind::of(consumer) {
            Kind::Blocks => &mut self.blocks,
            Kind::Fixed => &mut self.fixed,
            Kind::Spilling => {
                let own = self.each_spilling.entry(consumer.id()).or_default();
                bytes *= weight(consumer) as isize;
                *own = own.saturating_add_signed(bytes);
                &mut self.spilling
            }
        };
        *sum = sum.saturating_add_signed(bytes);
    }

    /// What others take, with the room that those who spill may need.
    fn claimed(&self) -> usize {
        self.blocks + self.fixed + 2 * self.spilling
    }

    /// Whether as much stays `free` as the reservation and its peers hold. A larger one counts as no more than
    /// a peer, since it may have finished its input, and so never be asked to spill.
    fn leaves_room(&self, reservation: &MemoryReservation, more: usize, free: usize) -> bool {
        let [size, more] = [reservation.size(), more].map(|it| it * weight(reservation.consumer()));
        let own = size + more;
        self.spilling + more <= free
            || self.each_spilling.values().map(|&held| held.min(own)).sum::<usize>() + more <= free
    }
}

impl SharedPool {
    pub fn new(limit: usize, threads: usize) -> Self {
        let limit = limit.min(usize::MAX >> 8);
        Self { limit, small_bytes: limit / SMALL_SHARE / threads.max(1), usage: Mutex::default() }
    }

    fn grants(&self, usage: &Usage, reservation: &MemoryReservation, more: usize) -> bool {
        let (consumer, size) = (reservation.consumer(), reservation.size());
        let taken = usage.fixed + usage.spilling + more;
        // A sort cannot do without its first batch, nor a merge of groups without its few at hand.
        let kind = Kind::of(consumer);
        let has_no_choice = kind == Kind::Fixed || size == 0;
        let whole_overdraft = self.small_bytes * (SMALL_SHARE / OVERDRAFT_SHARE);
        let is_small =
            size + more <= if has_no_choice { whole_overdraft } else { self.small_bytes };
        match kind {
            Kind::Blocks => usage.claimed() + more <= self.limit,
            _ if consumer.name() == PINNED => usage.claimed() + more <= self.limit,
            _ if is_small => taken <= self.limit + self.limit / OVERDRAFT_SHARE,
            _ if taken > self.limit => false,
            Kind::Spilling => size == 0 || usage.leaves_room(reservation, more, self.limit - taken),
            Kind::Fixed => true,
        }
    }

    /// Spills blocks, where a grant has taken their room.
    fn make_room(&self, consumer: &MemoryConsumer) -> Result<()> {
        let usage = self.usage.lock();
        let excess = usage.claimed().saturating_sub(self.limit).min(usage.blocks);
        drop(usage);
        if excess == 0 || [BLOCKS, PINNED].contains(&consumer.name()) {
            return Ok(());
        }
        spill_blocks(self, excess.max(self.limit / SPILLED_SHARE))
    }

    fn refusal(&self, reservation: &MemoryReservation, more: usize) -> DataFusionError {
        let name = reservation.consumer().name();
        let what = OPERATORS.iter().find(|it| name.starts_with(it.0)).map_or(name, |it| it.1);
        let [needed, limit] =
            [reservation.size().saturating_add(more), self.limit].map(human_readable_size);
        resources_datafusion_err!(
            "{what} needs over {needed} at once, which the memory limit of {limit} does not leave. Raise the limit."
        )
    }
}

impl MemoryPool for SharedPool {
    fn name(&self) -> &str {
        "pknn"
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.usage.lock().each_spilling.remove(&consumer.id());
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.usage.lock().change(reservation.consumer(), more as isize);
        // This cannot fail. A full disk fails the next to spill.
        let _ = self.make_room(reservation.consumer());
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.usage.lock().change(reservation.consumer(), -(less as isize));
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        let mut usage = self.usage.lock();
        if more > self.limit || !self.grants(&usage, reservation, more) {
            return Err(self.refusal(reservation, more));
        }
        usage.change(reservation.consumer(), more as isize);
        drop(usage);
        self.make_room(reservation.consumer()).inspect_err(|_| self.shrink(reservation, more))
    }

    fn reserved(&self) -> usize {
        self.usage.lock().reserved
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for SharedPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "pknn({})", human_readable_size(self.limit))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn sorts_share_half_and_a_later_one_gets_half_of_the_rest() {
        let pool: Arc<dyn MemoryPool> = Arc::new(SharedPool::new(6400, 2));
        let sort = || MemoryConsumer::new("sort").with_can_spill(true).register(&pool);
        let fill = |sorts: &[&MemoryReservation]| {
            while sorts.iter().filter(|sort| sort.try_grow(10).is_ok()).count() > 0 {}
        };
        let (first, second, later) = (sort(), sort(), sort());
        fill(&[&first, &second]);
        assert_eq!([first.size(), second.size()], [1600, 1600]);
        fill(&[&later]);
        assert_eq!(later.size(), 800);

        let merge = MemoryConsumer::new("ExternalSorterMerge[0]").register(&pool);
        merge.try_grow(2400).unwrap();
        assert!(merge.try_grow(1).unwrap_err().message().starts_with("sorting rows"));
        sort().try_grow(100).unwrap();
        drop((first, second, later, merge));
        assert_eq!(pool.reserved(), 0);
    }
}
