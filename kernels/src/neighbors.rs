//! The result of a search: a list of neighbours for each query.

use std::cmp::Ordering;
use std::ops::Range;

/// Compares the ids of two rows. Only ties ask, so ids may be of any type.
pub type IdOrder<'a> = &'a (dyn Fn(usize, usize) -> Ordering + Sync);

/// A row at its reported distance from some query.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub distance: f64,
    pub row: u32,
}

impl Candidate {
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
        self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
    }

    #[inline(always)]
    pub(crate) fn push_list(&mut self, list: &[Candidate]) {
        self.rows.extend(list.iter().map(|candidate| candidate.row));
        self.distances.extend(list.iter().map(|candidate| candidate.distance));
        self.ends.push(self.rows.len());
    }
}
