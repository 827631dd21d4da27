//! The exact collector: buffers rows at their reported distances, and selects by distance and id.
//!
//! It settles ties, and takes over when k is too large for a sorted top k.

use fearless_simd::{Simd, f64x8, prelude::*};

use super::Tree;
use super::walk::{Collector, Margin};
use crate::neighbors::Candidate;
use crate::simd::GROUP;
use crate::{Points, distance};

/// Rows buffered beyond twice those wanted, so that a small k does not select at every row.
const SPARE_ROWS: usize = 16;

pub(super) struct Gather<'a, S: Simd> {
    tree: Tree<'a>,
    margin: Margin,
    wanted: usize,
    queries: Points<'a>,
    /// The greatest distance that each lane can still use.
    radii: f64x8<S>,
    limit: f64x8<S>,
    found: [Vec<Candidate>; GROUP],
}

impl<'a, S: Simd> Gather<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, tree: Tree<'a>, margin: Margin, wanted: usize) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        let queries = tree.points.slice(0..0);
        Self { tree, margin, wanted, queries, radii: zero, limit: zero, found: Default::default() }
    }

    /// Starts a group. A lane whose limit is 0 takes no part.
    #[inline(always)]
    pub fn reset(&mut self, queries: Points<'a>, radii: f64x8<S>, limit: f64x8<S>) {
        (self.queries, self.radii, self.limit) = (queries, radii, limit);
        self.found.iter_mut().for_each(Vec::clear);
    }

    /// Moves a lane's rows, in order, into `list`.
    pub fn finish(&mut self, lane: usize, list: &mut Vec<Candidate>) {
        if self.found[lane].len() > self.wanted {
            self.drop_surplus(lane);
        }
        std::mem::swap(list, &mut self.found[lane]);
        list.sort_unstable_by(|a, b| a.compare(b, self.tree.ids));
    }

    fn drop_surplus(&mut self, lane: usize) {
        let found = &mut self.found[lane];
        let (_, last, _) =
            found.select_nth_unstable_by(self.wanted - 1, |a, b| a.compare(b, self.tree.ids));
        self.radii[lane] = last.distance;
        found.truncate(self.wanted);
    }

    /// Returns whether any radius shrank.
    fn add(&mut self, row: usize, mut lanes: u64) -> bool {
        let mut shrank = false;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            let distance = distance(self.queries.row(lane), self.tree.points.row(row));
            if distance <= self.radii[lane] {
                self.found[lane].push(Candidate { distance, row: row as u32 });
                let is_first_bound =
                    self.radii[lane].is_infinite() && self.found[lane].len() == self.wanted;
                if is_first_bound || self.found[lane].len() >= 2 * self.wanted + SPARE_ROWS {
                    self.drop_surplus(lane);
                    shrank = true;
                }
            }
        }
        shrank
    }
}

impl<S: Simd> Collector<S> for Gather<'_, S> {
    #[inline(always)]
    fn limit(&self) -> f64x8<S> {
        self.limit
    }

    #[inline(always)]
    fn pile_rows(&self) -> Option<usize> {
        Some(self.wanted)
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [f64x8<S>; N]) {
        for (row, estimate) in (first_row..).zip(estimates) {
            let lanes = estimate.simd_lt(self.limit).to_bitmask();
            if lanes != 0 && self.add(row, lanes) {
                self.limit = self.limit.min(self.margin.beyond_distance(self.radii));
            }
        }
    }
}
