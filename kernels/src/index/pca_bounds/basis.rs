//! The directions in which a sample varies most, by subspace iteration.

use crate::points::Points;
use crate::simd::{GROUP, InstructionSet, Simd, Vector, dispatch};

pub(super) const DIRECTIONS: usize = 96;
const ROUNDS: usize = 2;
/// A direction that loses all but this share of its length to the earlier ones is left out, as zeros.
const LEAST_NEW: f64 = 1e-6;

/// Orthonormal to within 10⁻¹¹.
pub(super) struct Basis {
    /// For each axis, its part in every direction.
    axes: Vec<[f64; DIRECTIONS]>,
}

impl Basis {
    /// `sample` is centred, in random order, and has at least `DIRECTIONS` rows.
    pub fn of(sample: Points) -> Self {
        let mut basis = Self::spanning(sample.rows().take(DIRECTIONS).map(Vec::from).collect());
        let column = |axis| sample.rows().map(move |row| row[axis]);
        let columns: Vec<_> = (0..sample.dims()).flat_map(column).collect();
        for _ in 0..ROUNDS {
            let projections = Self { axes: basis.project(sample) };
            let axes = projections.project(Points::new(&columns, sample.len()));
            let direction = |at| axes.iter().map(|axis| axis[at]).collect();
            basis = Self::spanning((0..DIRECTIONS).map(direction).collect());
        }
        basis
    }

    /// Gram and Schmidt's method, twice over, which keeps its rounding small.
    fn spanning(mut directions: Vec<Vec<f64>>) -> Self {
        for at in 0..DIRECTIONS {
            let (earlier, own) = directions.split_at_mut(at);
            let (length, own) = (dot(&own[0], &own[0]).sqrt(), &mut own[0]);
            own.iter_mut().for_each(|x| *x /= length);
            for other in earlier.iter().chain(&*earlier) {
                let shared = dot(own, other);
                own.iter_mut().zip(other).for_each(|(x, other)| *x -= shared * other);
            }
            // NaN, from a length of 0 or an overflow, fails this test too.
            let left = dot(own, own).sqrt();
            own.iter_mut()
                .for_each(|x| *x = if left > LEAST_NEW && left < 2.0 { *x / left } else { 0.0 });
        }
        let axis = |axis: usize| std::array::from_fn(|at| directions[at][axis]);
        Self { axes: (0..directions[0].len()).map(axis).collect() }
    }

    pub fn project(&self, rows: Points) -> Vec<[f64; DIRECTIONS]> {
        dispatch!(InstructionSet::best(), simd => self.products(simd, rows))
    }

    #[inline(always)]
    fn products<S: Simd>(&self, simd: S, rows: Points) -> Vec<[f64; DIRECTIONS]> {
        const ROWS: usize = 4;
        const VECTORS: usize = 3;
        let mut all = vec![[0.0; DIRECTIONS]; rows.len()];
        for (first, out) in (0..).step_by(ROWS).zip(all.chunks_mut(ROWS)) {
            let strip: [_; ROWS] =
                std::array::from_fn(|at| rows.row(first + at.min(out.len() - 1)));
            for start in (0..DIRECTIONS).step_by(VECTORS * GROUP) {
                let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
                for (axis, parts) in self.axes.iter().enumerate() {
                    let parts = &parts[start..].as_chunks().0[..VECTORS];
                    for (sums, row) in sums.iter_mut().zip(strip) {
                        for (sum, &part) in sums.iter_mut().zip(parts) {
                            *sum = simd.load(part).mul_add(simd.splat(row[axis]), *sum);
                        }
                    }
                }
                for (out, sums) in out.iter_mut().zip(&sums) {
                    for (out, sum) in out[start..].as_chunks_mut().0.iter_mut().zip(sums) {
                        *out = *sum.lanes();
                    }
                }
            }
        }
        all
    }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<GROUP>(), b.as_chunks::<GROUP>());
    let add = |sums: [f64; GROUP], (a, b): (&[f64; GROUP], &[f64; GROUP])| {
        std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])
    };
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    a.iter().zip(b).fold([0.0; GROUP], add).into_iter().chain(rest).sum()
}
