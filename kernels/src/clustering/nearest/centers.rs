//! Dense centres, and the exact try of them all.

use crate::clustering::arithmetic::tile::{Group, Tile, value};
use crate::metric::Metric;
use crate::points::Points;
use crate::simd::{GROUP, InstructionSet, Simd};

#[derive(Debug)]
pub(super) struct DenseCenters {
    centers: Vec<f64>,
    dims: usize,
    pub metric: Metric,
    pub instructions: InstructionSet,
    /// How many rows it will be asked about.
    pub rows: usize,
    pub tile: Tile,
}

impl DenseCenters {
    /// There is at least one centre.
    pub fn new(centers: Points, metric: Metric, rows: usize, instructions: InstructionSet) -> Self {
        Self {
            centers: centers.values().to_vec(),
            dims: centers.dims(),
            // Chords are in the order of their arcs.
            metric: if metric == Metric::Haversine { Metric::Euclidean } else { metric },
            instructions,
            rows,
            tile: Tile::of(centers),
        }
    }

    #[inline(always)]
    pub fn centers(&self) -> Points<'_> {
        Points::new(&self.centers, self.dims)
    }

    #[inline(always)]
    pub fn center(&self, label: u32) -> &[f64] {
        &self.centers[label as usize * self.dims..][..self.dims]
    }

    #[inline(always)]
    pub fn settle_exactly<S: Simd>(
        &self,
        simd: S,
        points: Points,
        rows: &[u32],
        labels: &mut [u32],
    ) {
        let mut squares = vec![Group::default(); self.tile.groups];
        for &row in rows {
            self.tile.squares(simd, points.row(row as usize), &mut squares);
            labels[row as usize] =
                least(self.metric, (0..self.tile.len).map(|at| value(&squares, at)));
        }
    }
}

/// The position of the first of `squares` whose reported distance is least.
#[inline(always)]
pub(crate) fn least(metric: Metric, squares: impl Iterator<Item = f64>) -> u32 {
    // Two squares may have one root.
    let (mut nearest, mut least) = (0, f64::INFINITY);
    for (at, square) in (0..).zip(squares) {
        if square < least && metric.of_square(square) < metric.of_square(least) {
            (nearest, least) = (at, square);
        }
    }
    nearest
}

/// A squared distance that is summed lane by lane: quicker than the reported one, and as fixed.
#[inline(always)]
pub(super) fn square<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<GROUP>(), b.as_chunks::<GROUP>());
    let mut total = 0.0;
    if !a.is_empty() {
        let mut sum = simd.splat(0.0);
        for (&a, &b) in a.iter().zip(b) {
            let gap = simd.load(a) - simd.load(b);
            sum = sum + gap * gap;
        }
        total = Group::of::<S>(sum).total();
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        total += (a - b) * (a - b);
    }
    total
}

/// The centres' mean, and their greatest distance from it, unless squares of it might underflow.
pub(super) fn extent(centers: Points) -> Option<(Vec<f64>, f64)> {
    let mut mean = vec![0.0; centers.dims()];
    for center in centers.rows() {
        mean.iter_mut().zip(center).for_each(|(mean, x)| *mean += x / centers.len() as f64);
    }
    let radii = centers.rows().map(|center| Metric::Euclidean.distance(center, &mean));
    let radius = radii.fold(0.0, f64::max);
    (radius > 1e-100).then_some((mean, radius))
}

/// Bounds the error in the difference of two float32 scores `c·c - 2 x·c`, as a share of
/// `(|x| + |c|)²`. Each rounds its inputs, and then `dims + 1` sums.
#[inline(always)]
pub(super) fn score_error(dims: usize) -> f32 {
    (dims + 8) as f32 * f32::EPSILON
}
