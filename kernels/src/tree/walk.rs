//! Takes a group of queries through the tree, entering a box if any lane has use for it.
//!
//! Everything here works on *estimates*: squared distances, fused where the processor can.
//! They only filter; see [`Margin`].

use std::ops::Range;

use fearless_simd::{Simd, f64x8, prelude::*};

use super::{Node, Tree};
use crate::points::rounding;

/// Rows whose estimates are computed together, to hide the latency of each sum.
pub(super) const BATCH: usize = 4;
/// More levels than a tree of 2^32 rows has.
const MAX_DEPTH: usize = 32;

/// How far apart two estimates must be for the reported distances to differ the same way.
#[derive(Clone, Copy)]
pub(super) struct Margin {
    /// The low bits of an estimate, which the top k overwrite with a row number.
    pub row_mask: u64,
    factor: f64,
}

impl Margin {
    pub fn new(tree: &Tree) -> Self {
        let row_mask = tree.points.len().next_power_of_two() as u64 - 1;
        let overwritten = (row_mask + 1) as f64 * f64::EPSILON;
        Self { row_mask, factor: 1.0 + 4.0 * overwritten + rounding(tree.points.dims()) }
    }

    /// A row whose estimate reaches this is strictly farther than one with `estimate`. The added
    /// term covers underflow, where errors are absolute.
    #[inline(always)]
    pub fn beyond<S: Simd>(self, estimate: f64x8<S>) -> f64x8<S> {
        estimate * self.factor + f64::MIN_POSITIVE
    }

    /// A row whose estimate reaches this has a reported distance above `distance`.
    #[inline(always)]
    pub fn beyond_distance<S: Simd>(self, distance: f64x8<S>) -> f64x8<S> {
        self.beyond(distance * distance)
    }
}

/// What a walk does with the rows that it meets.
pub(super) trait Collector<S: Simd> {
    /// In each lane, estimates from here up are of no use.
    fn limit(&self) -> f64x8<S>;

    /// How many of a pile's first rows can matter, if the collector wants piles cut short.
    fn pile_rows(&self) -> Option<usize>;

    /// Takes the estimates of the `N` rows from `first_row`.
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [f64x8<S>; N]);
}

/// `DIMS` is the number of axes, or 0 when only known at run time.
pub(super) struct Walk<'a, S: Simd, const DIMS: usize> {
    simd: S,
    tree: Tree<'a>,
    /// The group's coordinates, one vector for each axis.
    pub axes: Vec<f64x8<S>>,
    /// Nodes left for later, with the estimates of their boxes.
    pending: [(Node, f64x8<S>); MAX_DEPTH],
    pub rows_scanned: u64,
}

impl<'a, S: Simd, const DIMS: usize> Walk<'a, S, DIMS> {
    #[inline(always)]
    pub fn new(simd: S, tree: Tree<'a>) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self {
            simd,
            tree,
            axes: vec![zero; tree.points.dims()],
            pending: [(Node::default(), zero); MAX_DEPTH],
            rows_scanned: 0,
        }
    }

    #[inline(always)]
    pub fn dims(&self) -> usize {
        if DIMS == 0 { self.axes.len() } else { DIMS }
    }

    /// Visits `start`, then the sibling of each of its ancestors: the whole tree, nearest first
    /// if the queries lie in `start`.
    #[inline(always)]
    pub fn visit_from(&mut self, start: Node, collector: &mut impl Collector<S>) {
        let boxes = self.tree.boxes;
        let (mut subtree, mut ancestor) = (start, start);
        loop {
            if boxes.exists(subtree) {
                self.descend(subtree, collector);
            }
            if ancestor.level == boxes.root().level {
                return;
            }
            (subtree, ancestor) = (ancestor.sibling(), ancestor.parent());
        }
    }

    #[inline(always)]
    fn descend(&mut self, mut node: Node, collector: &mut impl Collector<S>) {
        let boxes = self.tree.boxes;
        let mut gap = self.box_estimate(node);
        let mut depth = 0;
        loop {
            if gap.simd_lt(collector.limit()).any_true() {
                let mut rows = boxes.rows(node);
                let mut is_bottom = node.level == 0;
                if let Some(most) = collector.pile_rows()
                    && boxes.is_pile(node)
                {
                    rows.end = rows.end.min(rows.start + most);
                    is_bottom = true;
                }
                if is_bottom {
                    self.scan(rows, collector);
                } else {
                    node = node.left_child();
                    gap = self.box_estimate(node);
                    if boxes.exists(node.sibling()) {
                        let mut far = (node.sibling(), self.box_estimate(node.sibling()));
                        let votes = |mask: u64| mask.count_ones();
                        if votes(far.1.simd_lt(gap).to_bitmask())
                            > votes(gap.simd_lt(far.1).to_bitmask())
                        {
                            ((node, gap), far) = (far, (node, gap));
                        }
                        self.pending[depth] = far;
                        depth += 1;
                    }
                    continue;
                }
            }
            if depth == 0 {
                return;
            }
            depth -= 1;
            (node, gap) = self.pending[depth];
        }
    }

    /// Never above the estimate of a row in the box, since it rounds in the same order.
    #[inline(always)]
    fn box_estimate(&self, node: Node) -> f64x8<S> {
        let sides = &self.tree.boxes.sides(node)[..self.dims()];
        let mut sum = f64x8::splat(self.simd, 0.0);
        for (&query, &[low, high]) in self.axes[..self.dims()].iter().zip(sides) {
            let gap = query - query.max(low).min(high);
            sum = gap.mul_add(gap, sum);
        }
        sum
    }

    #[inline(always)]
    fn scan(&mut self, rows: Range<usize>, collector: &mut impl Collector<S>) {
        self.rows_scanned += rows.len() as u64;
        let mut row = rows.start;
        while row + BATCH <= rows.end {
            collector.offer(row, self.estimates::<BATCH>(row));
            row += BATCH;
        }
        for row in row..rows.end {
            collector.offer(row, self.estimates::<1>(row));
        }
    }

    #[inline(always)]
    fn estimates<const N: usize>(&self, first_row: usize) -> [f64x8<S>; N] {
        let dims = self.dims();
        let values = &self.tree.points.values()[first_row * dims..][..N * dims];
        let mut rows = [values; N];
        for (offset, row) in rows.iter_mut().enumerate() {
            *row = &values[offset * dims..][..dims];
        }
        let mut sums = [f64x8::splat(self.simd, 0.0); N];
        for (axis, &query) in self.axes[..dims].iter().enumerate() {
            for (sum, row) in sums.iter_mut().zip(rows) {
                let difference = query - row[axis];
                *sum = difference.mul_add(difference, *sum);
            }
        }
        sums
    }
}
