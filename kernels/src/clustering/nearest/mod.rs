//! Finds each row's nearest centre by the reported distance, and the lowest of several.
//!
//! A row's last centre usually leaves only a few others to try. Other rows try all in float32,
//! and those that this leaves in doubt try all exactly.

mod estimates;
mod finder;
mod vicinities;

use std::sync::OnceLock;

use self::estimates::Estimates;
pub(super) use self::finder::Finder;
use self::vicinities::Vicinities;
use super::tile::{Group, Tile, value};
use crate::simd::{GROUP, Simd, dispatch};
use crate::{InstructionSet, Metric, Points};

/// With fewer rows than this, float32 does not repay its setting up.
const LEAST_ESTIMATED_ROWS: usize = 64;

#[derive(Debug)]
pub(super) struct Nearest {
    centers: Vec<f64>,
    dims: usize,
    metric: Metric,
    instructions: InstructionSet,
    /// How many rows it will be asked about.
    rows: usize,
    tile: Tile,
    estimates: OnceLock<Option<Estimates>>,
    vicinities: OnceLock<Option<Vicinities>>,
}

impl Nearest {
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
            estimates: OnceLock::new(),
            vicinities: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn centers(&self) -> Points<'_> {
        Points::new(&self.centers, self.dims)
    }

    #[inline(always)]
    fn center(&self, label: u32) -> &[f64] {
        &self.centers[label as usize * self.dims..][..self.dims]
    }

    /// Writes each row's centre to `labels`, and returns its [`square`]. Labels that are there
    /// already are hints: they change the speed, and nothing else.
    pub fn assign(&self, points: Points, labels: &mut Vec<u32>) -> Vec<f64> {
        let (centers, mut squares) = (self.centers(), vec![0.0; points.len()]);
        let vicinities = (labels.len() == points.len())
            .then(|| self.vicinities.get_or_init(|| Vicinities::new(self)).as_ref());
        labels.resize(points.len(), 0);
        let open = match vicinities.flatten() {
            Some(near) => {
                dispatch!(self.instructions, simd => near.settle(simd, self, points, labels, &mut squares))
            }
            None => (0..points.len() as u32).collect(),
        };
        let estimates = (open.len() >= LEAST_ESTIMATED_ROWS)
            .then(|| self.estimates.get_or_init(|| Estimates::new(centers)).as_ref());
        let doubtful = estimates.flatten().map(|estimates| {
            dispatch!(self.instructions, simd => estimates.settle(simd, points, &open, labels))
        });
        dispatch!(self.instructions, simd => {
            self.settle_exactly(simd, points, doubtful.as_ref().unwrap_or(&open), labels);
            for &row in &open {
                let row = row as usize;
                squares[row] = square(simd, points.row(row), centers.row(labels[row] as usize));
            }
        });
        squares
    }

    #[inline(always)]
    fn settle_exactly<S: Simd>(&self, simd: S, points: Points, rows: &[u32], labels: &mut [u32]) {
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
pub(super) fn least(metric: Metric, squares: impl Iterator<Item = f64>) -> u32 {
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
fn extent(centers: Points) -> Option<(Vec<f64>, f64)> {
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
fn score_error(dims: usize) -> f32 {
    (dims + 8) as f32 * f32::EPSILON
}
