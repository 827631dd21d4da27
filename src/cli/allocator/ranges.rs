//! A set of addresses, as runs that can be found by their place or their length.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(super) struct Ranges {
    ends: BTreeMap<usize, usize>,
    /// Each run's length and start.
    by_length: BTreeSet<(usize, usize)>,
    pub bytes: usize,
}

impl Ranges {
    pub const EMPTY: Self = Self { ends: BTreeMap::new(), by_length: BTreeSet::new(), bytes: 0 };

    /// Returns the run that it has become part of.
    pub fn insert(&mut self, mut range: Range<usize>) -> Range<usize> {
        if let Some((&start, &end)) = self.ends.range(..range.start).next_back()
            && end == range.start
        {
            range.start = self.remove(start).start;
        }
        range.end = self.remove(range.end).end;
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_length.insert((range.len(), range.start));
            self.bytes += range.len();
        }
        range
    }

    /// The run that begins at `start`, which may be empty.
    pub fn remove(&mut self, start: usize) -> Range<usize> {
        let range = start..self.ends.remove(&start).unwrap_or(start);
        self.by_length.remove(&(range.len(), start));
        self.bytes -= range.len();
        range
    }

    pub fn longest_first(&self) -> impl Iterator<Item = Range<usize>> {
        self.by_length.iter().rev().map(|&(length, start)| start..start + length)
    }

    /// Removes so many addresses from the shortest run that has them, and gives the first.
    pub fn take(&mut self, length: usize) -> Option<usize> {
        let &(_, start) = self.by_length.range((length, 0)..).next()?;
        let run = self.remove(start);
        self.insert(start + length..run.end);
        Some(start)
    }
}
