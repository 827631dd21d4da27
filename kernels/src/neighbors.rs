//! What a search is asked, and its result: a list of neighbours for each query.

use std::cmp::Ordering;
use std::ops::Range;

use crate::Points;
use crate::simd::GROUP;

/// Compares the ids of two rows. Only ties ask, so ids may be of any type.
pub type IdOrder<'a> = &'a (dyn Fn(usize, usize) -> Ordering + Sync);

#[derive(Clone, Copy, Debug)]
pub struct Queries<'a> {
    /// Embedded.
    pub points: Points<'a>,
    /// The greatest distance that each query accepts.
    pub radii: Option<&'a [f64]>,
    /// If the queries are consecutive rows of the index, the first. None finds itself.
    pub first_own_row: Option<usize>,
}

impl Queries<'_> {
    #[inline(always)]
    pub fn slice(self, queries: Range<usize>) -> Self {
        Self {
            points: self.points.slice(queries.clone()),
            first_own_row: self.first_own_row.map(|row| row + queries.start),
            radii: self.radii.map(|radii| &radii[queries]),
        }
    }

    pub(crate) fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        let len = self.points.len();
        (0..len).step_by(size).map(move |first| self.slice(first..len.min(first + size)))
    }

    #[inline(always)]
    pub(crate) fn radius(self, query: usize) -> f64 {
        self.radii.map_or(f64::INFINITY, |radii| radii[query])
    }

    /// Of at most one group of queries. Lanes past the last repeat it.
    #[inline(always)]
    pub(crate) fn group_radii(self) -> [f64; GROUP] {
        std::array::from_fn(|lane| self.radius(lane.min(self.points.len() - 1)))
    }
}

/// Which of the rows within its radius a query gets.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// The nearest so many, at least 1; `usize::MAX` for all.
    pub k: usize,
    /// Also those that are as near as the k-th.
    pub ties: bool,
    /// A search whose lists have no fixed length gives up soon after it holds this many pairs.
    pub most_pairs: usize,
}

/// A search outgrew [`Wanted::most_pairs`], and its output is incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyPairs;

impl Wanted {
    pub const fn nearest(k: usize) -> Self {
        Self { k, ties: false, most_pairs: usize::MAX }
    }

    /// Shortlists count the query's own row, so that equal queries can share one.
    #[inline(always)]
    pub(crate) fn counting_own_row(self, queries: Queries) -> Self {
        Self { k: self.k.saturating_add(queries.first_own_row.is_some().into()), ..self }
    }

    #[inline(always)]
    pub(crate) fn may_overflow(self) -> bool {
        self.most_pairs < usize::MAX
    }

    #[inline(always)]
    pub fn check(self, pairs: usize) -> Result<(), TooManyPairs> {
        if pairs > self.most_pairs { Err(TooManyPairs) } else { Ok(()) }
    }
}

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
        lists_ending_at(&self.ends)
    }

    #[inline(always)]
    pub(crate) fn push_list(&mut self, list: &[Candidate]) {
        self.rows.extend(list.iter().map(|candidate| candidate.row));
        self.distances.extend(list.iter().map(|candidate| candidate.distance));
        self.ends.push(self.rows.len());
    }

    /// Adds a finished shortlist, without the query's own row.
    pub(crate) fn push_others(
        &mut self,
        list: &[Candidate],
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
