//! Starts from a row's last centre. By the triangle inequality, a nearer centre is within twice
//! the row's distance of that one (Elkan, 2003), so only its closest few need a try.

use super::centers::{DenseCenters, extent, score_error, square};
use crate::clustering::arithmetic::tile::{Group, value};
use crate::metric::UNDERFLOW;
use crate::points::Points;
use crate::simd::{GROUP, Simd, Vector, dispatch};

/// Centres that are tried at once.
const RING: usize = 16;
const MAX_RINGS: usize = 4;
/// Fewer rows for each centre do not repay comparing the centres.
const LEAST_ROWS_PER_CENTER: usize = 32;
/// Keeps the rings within a few megabytes.
const MAX_CENTER_VALUES: usize = 1 << 15;
/// Well above the rounding of any sum of squares.
const SLACK: f64 = 1e-9;
/// Scaled squares between these neither underflow nor overflow in float32.
const LEAST_SQUARE: f32 = 1e-30;
const GREATEST_SQUARE: f64 = 1e30;

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Ring([f32; RING]);

/// Each centre's closest others, in *rings* of 16.
#[derive(Debug)]
pub(super) struct NearbyCenters {
    scale: f64,
    rings: usize,
    /// For each centre and ring, the other centres, nearest first.
    members: Vec<[u32; RING]>,
    /// For each centre and ring: the members' squared offsets, and then each axis times -2.
    offsets: Vec<Ring>,
    /// For each centre, and each ring and one more: a row whose square is less needs only the
    /// earlier rings.
    limits: Vec<f64>,
}

impl NearbyCenters {
    pub fn new(dense: &DenseCenters) -> Option<Self> {
        let centers = dense.centers();
        let (k, stride) = (centers.len(), centers.dims() + 1);
        if dense.rows < k * LEAST_ROWS_PER_CENTER || centers.values().len() > MAX_CENTER_VALUES {
            return None;
        }
        let (scale, rings) = (1.0 / extent(centers)?.1, (k - 1).div_ceil(RING).min(MAX_RINGS));
        let mut members = vec![[0; RING]; k * rings];
        let mut offsets = vec![Ring([0.0; RING]); k * rings * stride];
        offsets.iter_mut().step_by(stride).for_each(|squares| squares.0.fill(f32::INFINITY));
        let (mut limits, mut squares) = (Vec::new(), vec![Group::default(); dense.tile.groups]);
        for (own, center) in centers.rows().enumerate() {
            dispatch!(dense.instructions, simd => dense.tile.squares(simd, center, &mut squares));
            let others = closest(&squares, (0..k).filter(|&other| other != own), rings * RING + 1);
            limits.extend((0..=rings).map(|ring| {
                let square = others.get(ring * RING).map_or(f64::INFINITY, |&(square, _)| square);
                let limit = square / 4.0 * (1.0 - SLACK) - UNDERFLOW * UNDERFLOW;
                limit.min(GREATEST_SQUARE / scale / scale)
            }));
            for (at, &(square, other)) in others.iter().enumerate().take(rings * RING) {
                let (ring, lane) = (own * rings + at / RING, at % RING);
                members[ring][lane] = other as u32;
                let offsets = &mut offsets[ring * stride..][..stride];
                offsets[0].0[lane] = (square * scale * scale) as f32;
                for ((axis, x), own) in offsets[1..].iter_mut().zip(centers.row(other)).zip(center)
                {
                    axis.0[lane] = (-2.0 * (x - own) * scale) as f32;
                }
            }
        }
        Some(Self { scale, rings, members, offsets, limits })
    }

    /// Corrects the labels of the rows that are near enough to their centres, and returns the rest.
    #[inline(always)]
    pub fn settle<S: Simd>(
        &self,
        simd: S,
        dense: &DenseCenters,
        points: Points,
        labels: &mut [u32],
        squares: &mut [f64],
    ) -> Vec<u32> {
        let centers = dense.centers();
        // Apart from the branches below, this loop reads the rows as fast as memory gives them.
        for ((point, label), own_square) in points.rows().zip(&mut *labels).zip(&mut *squares) {
            *label = (*label).min(centers.len() as u32 - 1);
            *own_square = square(simd, point, centers.row(*label as usize));
        }
        let (contested, open) = self.sort_out(labels, squares);
        let mut gaps = vec![0.0; points.dims()];
        for row in contested.into_iter().map(|row| row as usize) {
            let (label, square) = (&mut labels[row], &mut squares[row]);
            self.try_rings(simd, dense, points.row(row), &mut gaps, label, square);
        }
        open
    }

    /// The rows that their rings can settle, by centre so that those stay in the cache, and the
    /// rows that they cannot. The others need no change.
    fn sort_out(&self, labels: &[u32], squares: &[f64]) -> (Vec<u32>, Vec<u32>) {
        let (mut contested, mut open) = (vec![0; labels.len()], vec![0; labels.len()]);
        let (mut contests, mut opens) = (0, 0);
        // Without a branch, since no predictor could follow it.
        for (row, (&label, &square)) in (0..).zip(labels.iter().zip(squares)) {
            let limits = &self.limits[label as usize * (self.rings + 1)..];
            let is_open = square >= limits[self.rings];
            (contested[contests], open[opens]) = (row, row);
            contests += usize::from((square >= limits[0]) & !is_open);
            opens += usize::from(is_open);
        }
        open.truncate(opens);
        let mut ends = vec![0; self.members.len() / self.rings + 1];
        contested[..contests].iter().for_each(|&row| ends[labels[row as usize] as usize + 1] += 1);
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        let mut sorted = vec![0; contests];
        for &row in &contested[..contests] {
            let end = &mut ends[labels[row as usize] as usize];
            sorted[*end] = row;
            *end += 1;
        }
        (sorted, open)
    }

    #[inline(always)]
    fn try_rings<S: Simd>(
        &self,
        simd: S,
        dense: &DenseCenters,
        point: &[f64],
        gaps: &mut [f32],
        label: &mut u32,
        least: &mut f64,
    ) {
        let (own, own_square, stride) = (*label as usize, *least, point.len() + 1);
        narrow_gaps(simd, point, dense.center(*label), self.scale, gaps);
        // Only members within twice the row's distance matter, so (|x| + |c|)² ≤ 9 x·x.
        let scaled = (own_square * self.scale * self.scale) as f32;
        let margin = simd.splat_narrow(9.0 * score_error(gaps.len()) * scaled + LEAST_SQUARE);
        for ring in 0..self.rings {
            let at = own * self.rings + ring;
            let mut rivals =
                scores(simd, &self.offsets[at * stride..][..stride], gaps).below(margin);
            while rivals != 0 {
                let rival = self.members[at][rivals.trailing_zeros() as usize];
                challenge(simd, dense, point, rival, label, least);
                rivals &= rivals - 1;
            }
            if own_square < self.limits[own * (self.rings + 1) + ring + 1] {
                break;
            }
        }
    }
}

#[inline(always)]
fn narrow_gaps<S: Simd>(simd: S, point: &[f64], center: &[f64], scale: f64, gaps: &mut [f32]) {
    let (whole, rest) = gaps.as_chunks_mut::<{ 2 * GROUP }>();
    let pairs = point.as_chunks().0.as_chunks().0.iter().zip(center.as_chunks().0.as_chunks().0);
    for (gaps, (&[low, high], &[own_low, own_high])) in whole.iter_mut().zip(pairs) {
        let low = (simd.load(low) - simd.load(own_low)) * scale;
        *gaps = *simd.narrow(low, (simd.load(high) - simd.load(own_high)) * scale).lanes();
    }
    let done = point.len() - rest.len();
    for ((gap, x), own) in rest.iter_mut().zip(&point[done..]).zip(&center[done..]) {
        *gap = ((x - own) * scale) as f32;
    }
}

/// The `count` of `centers` whose squares are least, in order.
fn closest(
    squares: &[Group],
    centers: impl Iterator<Item = usize>,
    count: usize,
) -> Vec<(f64, usize)> {
    let mut closest: Vec<_> = centers.map(|center| (value(squares, center), center)).collect();
    if closest.len() > count {
        closest.select_nth_unstable_by_key(count, |(square, _)| square.to_bits());
        closest.truncate(count);
    }
    closest.sort_unstable_by_key(|(square, _)| square.to_bits());
    closest
}

/// For each member, about how much its square exceeds that of the ring's centre.
#[inline(always)]
fn scores<S: Simd>(simd: S, offsets: &[Ring], gaps: &[f32]) -> S::F32s {
    let zero = simd.splat_narrow(0.0);
    let mut sums = [simd.load_narrow(offsets[0].0), zero, zero, zero];
    let ((axes, last_axes), (gaps, last_gaps)) =
        (offsets[1..].as_chunks::<4>(), gaps.as_chunks::<4>());
    for (axes, gaps) in axes.iter().zip(gaps) {
        for ((sum, axis), &gap) in sums.iter_mut().zip(axes).zip(gaps) {
            *sum = simd.load_narrow(axis.0).mul_add(simd.splat_narrow(gap), *sum);
        }
    }
    for (axis, &gap) in last_axes.iter().zip(last_gaps) {
        sums[0] = simd.load_narrow(axis.0).mul_add(simd.splat_narrow(gap), sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// Makes `rival` the row's label if it is nearer, or as near and lower.
#[inline(always)]
pub(super) fn challenge<S: Simd>(
    simd: S,
    dense: &DenseCenters,
    point: &[f64],
    rival: u32,
    label: &mut u32,
    least: &mut f64,
) {
    let rivals_square = square(simd, point, dense.center(rival));
    let wins = if (rivals_square - *least).abs() > *least * SLACK + UNDERFLOW * UNDERFLOW {
        rivals_square < *least
    } else {
        let rank = |at: u32| (dense.metric.distance(point, dense.center(at)), at);
        rank(rival) < rank(*label)
    };
    if wins {
        (*label, *least) = (rival, rivals_square);
    }
}
