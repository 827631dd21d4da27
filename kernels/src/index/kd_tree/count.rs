//! Counts the rows within a distance; a lane leaves the walk once it has enough.

use std::array::from_fn;

use super::ball::Ball;
use super::boxes::Node;
use super::view::KdTreeView;
use super::walk::{Collector, Walk, specialized};
use crate::index::search::Queries;
use crate::points::{Points, load_group};
use crate::simd::{F64s, GROUP, Simd, Vector};

impl KdTreeView<'_> {
    /// See [`Index::count`](crate::index::Index::count).
    pub(crate) fn count(
        self,
        weights: &[u32],
        queries: Queries,
        eps: f64,
        lacking: &mut [u32],
    ) -> u64 {
        specialized!(count(self, weights, queries, eps, lacking))
    }
}

#[inline(always)]
fn count<S: Simd, const METRIC: usize, const DIMS: usize>(
    simd: S,
    tree: KdTreeView,
    weights: &[u32],
    queries: Queries,
    eps: f64,
    lacking: &mut [u32],
) -> u64 {
    let (mut walk, ball) = (Walk::<S, METRIC, DIMS>::new(simd, tree), Ball::new(simd, tree, eps));
    for (group, lacking) in queries.chunks(GROUP).zip(lacking.chunks_mut(GROUP)) {
        if lacking.iter().all(|&rows| rows == 0) {
            continue;
        }
        let lanes = simd.load(from_fn(|lane| lacking.get(lane).map_or(0.0, |&rows| rows.into())));
        let mut count = Count { simd, ball: &ball, centers: group.points, weights, lacking: lanes };
        load_group(simd, group.points, 0, &mut walk.axes);
        walk.visit_from(group.first_own_row.map_or(tree.boxes.root(), Node::leaf_of), &mut count);
        lacking.iter_mut().zip(count.lacking.lanes()).for_each(|(rows, &rest)| *rows = rest as u32);
    }
    walk.rows_scanned * GROUP as u64
}

struct Count<'a, S: Simd> {
    simd: S,
    ball: &'a Ball<'a, S>,
    centers: Points<'a>,
    weights: &'a [u32],
    /// May fall below 0.
    lacking: F64s<S>,
}

impl<S: Simd> Collector<S> for Count<'_, S> {
    #[inline(always)]
    fn limit(&self) -> F64s<S> {
        let zero = self.simd.splat(0.0);
        zero.if_below(self.lacking, self.ball.outer, zero)
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [F64s<S>; N]) {
        let (simd, limit) = (self.simd, self.limit());
        for (row, estimate) in (first_row..).zip(estimates) {
            let weight = f64::from(self.weights[row]);
            self.lacking = estimate.if_below(self.ball.inner, self.lacking - weight, self.lacking);
            let held = self.ball.barely_holds(self.centers, row, estimate, estimate.below(limit));
            if held != 0 {
                self.lacking =
                    self.lacking - simd.load(from_fn(|lane| f64::from(held >> lane & 1))) * weight;
            }
        }
    }
}
