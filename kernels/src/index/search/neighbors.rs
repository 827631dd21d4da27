//! The result of a search: a list of neighbours for each query.

use std::cmp::Ordering;
use std::ops::Range;

use super::query::{IdOrder, TooManyPairs, Wanted};

/// A row at its reported distance from some query.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neighbor {
    pub distance: f64,
    pub row: u32,
}

impl Neighbor {
    /// The order of every result: by distance, then id.
    #[inline]
    pub fn compare(&self, other: &Self, ids: IdOrder) -> Ordering {
        let by_id = || ids(self.row as usize, other.row as usize).then(self.row.cmp(&other.row));
        self.distance.total_cmp(&other.distance).then_with(by_id)
    }
}

/// Each query's neighbours, nearest first, one query after another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Neighbors {
    /// Where each query's list ends.
    pub ends: Vec<usize>,
    pub rows: Vec<u32>,
    pub distances: Vec<f64>,
    pub distances_computed: u64,
}

impl Neighbors {
    pub fn with_capacity(queries: usize, k: usize) -> Self {
        Self {
            ends: Vec::with_capacity(queries),
            rows: Vec::with_capacity(queries * k),
            distances: Vec::with_capacity(queries * k),
            distances_computed: 0,
        }
    }

    /// The positions of each query's list.
    pub fn lists(&self) -> impl Iterator<Item = Range<usize>> {
        lists_ending_at(&self.ends)
    }

    #[inline(always)]
    pub(crate) fn push_list(&mut self, list: &[Neighbor]) {
        self.rows.extend(list.iter().map(|found| found.row));
        self.distances.extend(list.iter().map(|found| found.distance));
        self.ends.push(self.rows.len());
    }

    /// Adds a finished shortlist, without the query's own row.
    pub(crate) fn push_others(
        &mut self,
        list: &[Neighbor],
        own_row: Option<usize>,
        wanted: Wanted,
    ) -> Result<(), TooManyPairs> {
        let others = list.iter().filter(|found| Some(found.row as usize) != own_row);
        for found in others.take(if wanted.ties { usize::MAX } else { wanted.k }) {
            self.rows.push(found.row);
            self.distances.push(found.distance);
        }
        self.ends.push(self.rows.len());
        wanted.check(self.rows.len())
    }

    /// As [`push_others`](Self::push_others), where a query need not be its own nearest row. Its list
    /// then has one row too many, and with it any that tie.
    pub(crate) fn push_nearest_others(
        &mut self,
        list: &[Neighbor],
        own_row: Option<usize>,
        wanted: Wanted,
    ) -> Result<(), TooManyPairs> {
        let kth = list.iter().filter(|found| Some(found.row as usize) != own_row).nth(wanted.k - 1);
        let end =
            kth.map_or(list.len(), |kth| list.partition_point(|it| it.distance <= kth.distance));
        self.push_others(&list[..end], own_row, wanted)
    }

    /// Adds empty lists.
    pub fn push_empty(&mut self, queries: usize) {
        self.ends.resize(self.ends.len() + queries, self.rows.len());
    }
}

/// The range of each list, where one follows another.
#[inline]
pub fn lists_ending_at(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
}
