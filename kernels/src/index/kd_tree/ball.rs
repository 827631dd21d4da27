//! Decides which rows lie within one distance of a group of queries.

use super::view::KdTreeView;
use crate::metric::Margin;
use crate::points::Points;
use crate::simd::{F64s, GROUP, Simd, Vector};

/// One radius, as bounds on estimates.
pub(super) struct Ball<'a, S: Simd> {
    tree: KdTreeView<'a>,
    radius: f64,
    /// A row whose estimate is below this is inside.
    pub inner: F64s<S>,
    /// A row whose estimate reaches this is outside.
    pub outer: F64s<S>,
}

impl<'a, S: Simd> Ball<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, tree: KdTreeView<'a>, radius: f64) -> Self {
        let margin = Margin::new(tree.metric, tree.points.dims(), 0.0);
        let (inner, outer) = (margin.within_distance(radius), margin.beyond_distance(radius));
        Self { tree, radius, inner: simd.splat(inner), outer: simd.splat(outer) }
    }

    /// Those of `lanes` that hold `row` although their estimates leave it in doubt.
    #[inline(always)]
    pub fn barely_holds(&self, centers: Points, row: usize, estimate: F64s<S>, lanes: u32) -> u32 {
        match lanes & !estimate.below(self.inner) {
            0 => 0,
            doubtful => self.measure(centers, row, doubtful),
        }
    }

    #[cold]
    fn measure(&self, centers: Points, row: usize, lanes: u32) -> u32 {
        let KdTreeView { metric, points, .. } = self.tree;
        let holds = |&lane: &usize| {
            lanes >> lane & 1 == 1
                && metric.distance(centers.row(lane), points.row(row)) <= self.radius
        };
        (0..centers.len().min(GROUP)).filter(holds).fold(0, |held, lane| held | 1 << lane)
    }
}
