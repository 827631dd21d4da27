//! Rows in f32, relative to a centre: for hashes, and for estimates that rule rows out.

use crate::points::Stored;
use crate::simd::{F32s, Simd, Vector};

pub(super) const LANES: usize = 16;
/// Rows that meet a panel together, enough to hide an addition's latency.
pub(super) const STRIP: usize = 8;
/// No sum of squares overflows. Clamping moves no two rows apart.
const LARGEST: f64 = 1e16;

/// Sixteen vectors, axis by axis.
pub(super) type Panel = Vec<[f32; LANES]>;

#[inline(always)]
pub(super) fn narrow(point: &[f64], center: &[f64], scale: f64, out: &mut [f32]) {
    for ((out, x), center) in out.iter_mut().zip(point).zip(center) {
        *out = ((x - center) * scale).clamp(-LARGEST, LARGEST) as f32;
    }
}

/// Fills `out` with `rows`, one after another.
#[inline(always)]
pub(super) fn narrow_rows(
    stored: Stored,
    rows: impl Iterator<Item = usize>,
    (center, scale): (&[f64], f64),
    scratch: &mut Vec<f64>,
    out: &mut [f32],
) {
    for (row, out) in rows.zip(out.chunks_exact_mut(center.len())) {
        narrow(stored.row(row, scratch), center, scale, out);
    }
}

/// `vectors` lie one after another. Lanes past the last are 0.
pub(super) fn panels(vectors: &[f32], dims: usize) -> Vec<Panel> {
    let panel = |vectors: &[f32]| {
        let axis =
            |axis| std::array::from_fn(|lane| *vectors.get(lane * dims + axis).unwrap_or(&0.0));
        (0..dims).map(axis).collect()
    };
    vectors.chunks(LANES * dims).map(panel).collect()
}

/// For each row of the strip, folds `term(sum, the panel's values, the row's value)` over the axes.
#[inline(always)]
pub(super) fn fold_strip<S: Simd>(
    simd: S,
    panel: &[[f32; LANES]],
    strip: &[f32],
    term: impl Fn(F32s<S>, F32s<S>, F32s<S>) -> F32s<S>,
) -> [F32s<S>; STRIP] {
    let (mut sums, mut rows) = ([simd.splat_narrow(0.0); STRIP], [strip; STRIP]);
    for (at, row) in rows.iter_mut().enumerate() {
        *row = &strip[at * panel.len()..][..panel.len()];
    }
    for (axis, &values) in panel.iter().enumerate() {
        let values = simd.load_narrow(values);
        for (sum, row) in sums.iter_mut().zip(rows) {
            *sum = term(*sum, values, simd.splat_narrow(row[axis]));
        }
    }
    sums
}

/// The squared length between two rows, summed in any order. It may overflow, but is never NaN.
#[inline(always)]
pub(super) fn estimate<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks(), b.as_chunks());
    let mut sums = simd.splat_narrow(0.0);
    for (&a, &b) in a.iter().zip(b) {
        let difference = simd.load_narrow(a) - simd.load_narrow(b);
        sums = difference.mul_add(difference, sums);
    }
    let (lanes, mut quarters) = (sums.lanes(), [0.0; 4]);
    for (at, quarter) in quarters.iter_mut().enumerate() {
        *quarter = (lanes[at] + lanes[at + 8]) + (lanes[at + 4] + lanes[at + 12]);
    }
    let rest = a_rest.iter().zip(b_rest).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b));
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]) + rest
}

/// What rounding may add to the estimates of one narrowed query.
#[derive(Clone, Copy, Default)]
pub(super) struct Allowance {
    length: f64,
    factor: f64,
}

impl Allowance {
    pub fn of(query: &[f32]) -> Self {
        let epsilon = f64::from(f32::EPSILON);
        let norm = query.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        // A row that was not narrowed is not clamped either, so a clamped query rules out nothing.
        let length = if norm < LARGEST / 2.0 { 2.0 * epsilon * norm } else { f64::INFINITY };
        Self { length, factor: 1.0 + (query.len() + 16) as f64 * epsilon }
    }

    /// No row within `length` of the query has a greater estimate.
    #[inline(always)]
    pub fn bar(self, length: f64) -> f32 {
        ((length + self.length).powi(2) * self.factor) as f32 + f32::MIN_POSITIVE
    }
}
