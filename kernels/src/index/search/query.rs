//! What a search is asked.

use std::cmp::Ordering;
use std::ops::Range;

use crate::points::{Points, SparseRows};
use crate::simd::GROUP;

/// Compares the ids of two rows. Only ties ask, so ids may be of any type.
pub type IdOrder<'a> = &'a (dyn Fn(usize, usize) -> Ordering + Sync);

#[derive(Clone, Copy, Debug)]
pub struct Queries<'a, Rows = Points<'a>> {
    /// Embedded.
    pub points: Rows,
    /// The greatest distance that each query accepts.
    pub radii: Option<&'a [f64]>,
    /// If the queries are consecutive rows of the index, the first. None finds itself.
    pub first_own_row: Option<usize>,
}

pub type SparseQueries<'a> = Queries<'a, SparseRows<'a>>;

impl<Rows> Queries<'_, Rows> {
    #[inline(always)]
    pub(crate) fn radius(self, query: usize) -> f64 {
        self.radii.map_or(f64::INFINITY, |radii| radii[query])
    }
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
    pub(crate) fn counting_own_row<Rows>(self, queries: Queries<Rows>) -> Self {
        Self { k: self.k.saturating_add(queries.first_own_row.is_some().into()), ..self }
    }

    /// A query that has had to measure more rows than this is among ties, which only ids can cut short.
    #[inline(always)]
    pub(crate) fn most_rivals(self) -> usize {
        if self.ties { usize::MAX } else { self.k.saturating_mul(32).saturating_add(256) }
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
