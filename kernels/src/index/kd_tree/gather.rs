//! The exact collector: a shortlist for each lane.
//!
//! It settles ties, and takes over when k is too large for a sorted top k.

use super::view::KdTreeView;
use super::walk::{Collector, limits};
use crate::index::search::{Neighbor, Queries, Shortlist, TooManyPairs, Wanted};
use crate::metric::Margin;
use crate::simd::{F64s, GROUP, Simd, Vector};

pub(super) struct Gather<'a, S: Simd> {
    simd: S,
    tree: KdTreeView<'a>,
    margin: Margin,
    wanted: Wanted,
    queries: Queries<'a>,
    limit: F64s<S>,
    lists: [Shortlist; GROUP],
    /// Rows that the group has measured.
    rivals: usize,
    /// Once a group has met too many, every limit is 0, and later groups do not try.
    pub is_among_ties: bool,
    /// Once the lists hold too many rows, every limit is 0.
    pub outcome: Result<(), TooManyPairs>,
}

impl<'a, S: Simd> Gather<'a, S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        tree: KdTreeView<'a>,
        margin: Margin,
        queries: Queries<'a>,
        wanted: Wanted,
    ) -> Self {
        let (limit, lists) = (simd.splat(0.0), Default::default());
        Self {
            simd,
            tree,
            margin,
            wanted,
            queries,
            limit,
            lists,
            rivals: 0,
            is_among_ties: false,
            outcome: Ok(()),
        }
    }

    /// Starts a group. A lane whose limit is 0 takes no part. A tight one admits only rivals for the k-th place, and nearer rows.
    #[inline(always)]
    pub fn reset(&mut self, queries: Queries<'a>, limit: F64s<S>, is_tight: bool) {
        (self.queries, self.limit, self.rivals) = (queries, limit, 0);
        for (list, radius) in self.lists.iter_mut().zip(queries.group_radii()) {
            list.reset(radius, self.wanted);
            if is_tight {
                list.trim_late();
            }
        }
    }

    /// Lists a lane's rows afresh. Returns how many it measured.
    #[cold]
    pub fn search_among_ties(&mut self, lane: usize) -> u64 {
        let list = &mut self.lists[lane];
        list.reset(self.queries.radius(lane), self.wanted);
        self.tree.search_among_ties(self.queries.points.row(lane), self.wanted, list)
    }

    /// Moves a lane's rows, in order, into `list`.
    pub fn finish(&mut self, lane: usize, list: &mut Vec<Neighbor>) {
        self.lists[lane].finish(self.wanted, self.tree.ids);
        std::mem::swap(list, &mut self.lists[lane].found);
    }

    /// Returns whether any radius shrank.
    fn add(&mut self, row: usize, mut lanes: u32) -> bool {
        let (KdTreeView { points, metric, ids, .. }, mut shrank) = (self.tree, false);
        self.rivals += lanes.count_ones() as usize;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            let distance = metric.distance(self.queries.points.row(lane), points.row(row));
            shrank |=
                self.lists[lane].offer(Neighbor { distance, row: row as u32 }, self.wanted, ids);
        }
        shrank
    }
}

impl<S: Simd> Collector<S> for Gather<'_, S> {
    #[inline(always)]
    fn limit(&self) -> F64s<S> {
        self.limit
    }

    #[inline(always)]
    fn pile_rows(&self) -> Option<usize> {
        (!self.wanted.ties).then_some(self.wanted.k)
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [F64s<S>; N]) {
        for (row, estimate) in (first_row..).zip(estimates) {
            let lanes = estimate.below(self.limit);
            if lanes != 0 && self.add(row, lanes) {
                let radii = self.lists.each_ref().map(|list| list.radius);
                self.limit = self.limit.min(limits(self.simd, self.margin, radii));
            }
        }
        if self.rivals / GROUP > self.wanted.most_rivals() {
            (self.is_among_ties, self.limit) = (true, self.simd.splat(0.0));
        } else if self.wanted.may_overflow() {
            self.outcome = self.wanted.check(self.lists.iter().map(|list| list.found.len()).sum());
            if self.outcome.is_err() {
                self.limit = self.simd.splat(0.0);
            }
        }
    }
}
