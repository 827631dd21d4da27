//! Takes a group of queries through the tree, entering a box if any lane has use for it.
//!
//! Everything here works on *estimates*: lengths, squared and fused if the norm is euclidean.
//! They only filter; see [`Margin`].

use std::ops::Range;

use super::boxes::Node;
use super::view::KdTreeView;
use crate::metric::{Margin, Metric};
use crate::simd::{F64s, GROUP, Simd, Vector, WideVector};

/// Rows whose estimates are computed together, to hide the latency of each sum.
pub(super) const BATCH: usize = 4;
/// More levels than a tree of 2^32 rows has.
const MAX_DEPTH: usize = 32;

/// The estimates from which rows lie beyond `radii`.
#[inline(always)]
pub(super) fn limits<S: Simd>(simd: S, margin: Margin, radii: [f64; GROUP]) -> F64s<S> {
    simd.load(radii.map(|radius| margin.beyond_distance(radius)))
}

/// Calls `$walker::<_, METRIC, DIMS>(simd, tree, ..)` as compiled for the tree's metric, width and
/// instruction set.
macro_rules! specialized {
    ($walker:ident($tree:expr, $($argument:expr),*)) => {{
        use $crate::metric::Metric::*;
        macro_rules! compiled_for {
            ($metric:ident, $dims:expr) => {
                $crate::simd::dispatch!($tree.instructions, simd => {
                    $walker::<_, { $metric as usize }, { $dims }>(simd, $tree, $($argument),*)
                })
            };
        }
        match ($tree.metric, $tree.points.dims()) {
            (Euclidean, 2) => compiled_for!(Euclidean, 2),
            (Euclidean, 3) => compiled_for!(Euclidean, 3),
            (Euclidean, 4) => compiled_for!(Euclidean, 4),
            (Euclidean, 5) => compiled_for!(Euclidean, 5),
            (Euclidean, 6) => compiled_for!(Euclidean, 6),
            (Euclidean, 7) => compiled_for!(Euclidean, 7),
            (Euclidean, 8) => compiled_for!(Euclidean, 8),
            (Euclidean, _) => compiled_for!(Euclidean, 0),
            (Manhattan, _) => compiled_for!(Manhattan, 0),
            (Chebyshev, _) => compiled_for!(Chebyshev, 0),
            (Cosine, _) => compiled_for!(Cosine, 0),
            (Haversine, _) => compiled_for!(Haversine, $crate::metric::sphere::WIDTH),
            (Hamming | Jaccard | InnerProduct, _) => unreachable!("a tree needs a geometric metric"),
        }
    }};
}

pub(super) use specialized;

/// What a walk does with the rows that it meets.
pub(super) trait Collector<S: Simd> {
    /// In each lane, estimates from here up are of no use.
    fn limit(&self) -> F64s<S>;

    /// Whether a node can be of use, given the estimates of its box.
    #[inline(always)]
    fn enters(&self, _: Node, gap: F64s<S>) -> bool {
        gap.any_below(self.limit())
    }

    /// How many of a pile's first rows can matter, if the collector wants piles cut short.
    #[inline(always)]
    fn pile_rows(&self) -> Option<usize> {
        None
    }

    /// Takes the estimates of the `N` rows from `first_row`.
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [F64s<S>; N]);
}

/// `METRIC` is the metric's number, and `DIMS` a row's width, or 0 when only known at run time.
pub(super) struct Walk<'a, S: Simd, const METRIC: usize, const DIMS: usize> {
    simd: S,
    tree: KdTreeView<'a>,
    /// The group's coordinates, one vector for each axis.
    pub axes: Vec<F64s<S>>,
    /// Nodes left for later, with the estimates of their boxes.
    pending: [(Node, F64s<S>); MAX_DEPTH],
    pub rows_scanned: u64,
}

impl<'a, S: Simd, const METRIC: usize, const DIMS: usize> Walk<'a, S, METRIC, DIMS> {
    const METRIC: Metric = Metric::ALL[METRIC];

    #[inline(always)]
    pub fn new(simd: S, tree: KdTreeView<'a>) -> Self {
        let zero = simd.splat(0.0);
        Self {
            simd,
            tree,
            axes: vec![zero; Self::METRIC.axes(tree.points.dims())],
            pending: [(Node::default(), zero); MAX_DEPTH],
            rows_scanned: 0,
        }
    }

    #[inline(always)]
    pub fn dims(&self) -> usize {
        if DIMS == 0 { self.axes.len() } else { DIMS }
    }

    #[inline(always)]
    fn queries(&self) -> &[F64s<S>] {
        &self.axes[..Self::METRIC.axes(self.dims())]
    }

    /// Adds one axis to an estimate.
    #[inline(always)]
    pub fn extend(estimate: F64s<S>, difference: F64s<S>) -> F64s<S> {
        match Self::METRIC {
            Metric::Manhattan => estimate + difference.abs(),
            Metric::Chebyshev => estimate.max(difference.abs()),
            _ => difference.mul_add(difference, estimate),
        }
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
            if collector.enters(node, gap) {
                let mut rows = boxes.rows(node);
                let mut is_bottom = node.level == 0;
                if let Some(most) = collector.pile_rows()
                    && boxes.is_pile(node)
                {
                    rows.end = rows.start + rows.len().min(most);
                    is_bottom = true;
                }
                if is_bottom {
                    self.scan(rows, collector);
                } else {
                    node = node.left_child();
                    gap = self.box_estimate(node);
                    if boxes.exists(node.sibling()) {
                        let mut far = (node.sibling(), self.box_estimate(node.sibling()));
                        if far.1.below(gap).count_ones() > gap.below(far.1).count_ones() {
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
    fn box_estimate(&self, node: Node) -> F64s<S> {
        let sides = &self.tree.boxes.sides(node)[..self.dims()];
        let mut sum = self.simd.splat(0.0);
        for (&query, &[low, high]) in self.queries().iter().zip(sides) {
            let nearest = query.max(self.simd.splat(low)).min(self.simd.splat(high));
            sum = Self::extend(sum, query - nearest);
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
    fn estimates<const N: usize>(&self, first_row: usize) -> [F64s<S>; N] {
        let dims = self.dims();
        let values = &self.tree.points.values()[first_row * dims..][..N * dims];
        let mut rows = [values; N];
        for (offset, row) in rows.iter_mut().enumerate() {
            *row = &values[offset * dims..][..dims];
        }
        let mut sums = [self.simd.splat(0.0); N];
        for (axis, &query) in self.queries().iter().enumerate() {
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum = Self::extend(*sum, query - row[axis]);
            }
        }
        sums
    }
}
