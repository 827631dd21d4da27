//! Tries every centre in float32, for sixteen rows at once.

use super::centers::{extent, score_error};
use crate::points::Points;
use crate::simd::{GROUP, Simd, Vector};

const ROWS: usize = 16;
/// Centres that are stored together.
const PANEL: usize = 8;

/// Centres, moved and scaled into the unit ball.
#[derive(Debug)]
pub(super) struct Estimates {
    origin: Vec<f64>,
    scale: f64,
    /// For each panel: the centres' squared lengths, and then each axis times -2.
    panels: Vec<[f32; PANEL]>,
}

impl Estimates {
    pub fn new(centers: Points) -> Option<Self> {
        let (origin, radius) = extent(centers)?;
        let (scale, stride) = (1.0 / radius, centers.dims() + 1);
        let mut panels = vec![[0.0; PANEL]; centers.len().div_ceil(PANEL) * stride];
        panels.iter_mut().step_by(stride).for_each(|squares| squares.fill(f32::INFINITY));
        for (at, center) in centers.rows().enumerate() {
            let (panel, mut square) = (&mut panels[at / PANEL * stride..][..stride], 0.0);
            for ((axis, x), origin) in panel[1..].iter_mut().zip(center).zip(&origin) {
                let x = (x - origin) * scale;
                axis[at % PANEL] = (-2.0 * x) as f32;
                square += x * x;
            }
            panel[0][at % PANEL] = square as f32;
        }
        Some(Self { origin, scale, panels })
    }

    /// Labels those of `rows` whose best centre is clearly ahead, and returns the others.
    #[inline(always)]
    pub fn settle<S: Simd>(
        &self,
        simd: S,
        points: Points,
        rows: &[u32],
        labels: &mut [u32],
    ) -> Vec<u32> {
        let (mut axes, mut doubtful) = (vec![[0.0; ROWS]; points.dims()], Vec::new());
        for rows in rows.chunks(ROWS) {
            self.transpose(simd, points, rows, &mut axes);
            let (nearest, is_clear) = if S::IS_ROOMY {
                self.try_all::<S, PANEL>(simd, &axes)
            } else {
                self.try_all::<S, { PANEL / 2 }>(simd, &axes)
            };
            for (lane, &row) in rows.iter().enumerate() {
                labels[row as usize] = nearest[lane] as u32;
                if is_clear >> lane & 1 == 0 {
                    doubtful.push(row);
                }
            }
        }
        doubtful
    }

    /// Lanes past the last row repeat it.
    #[inline(always)]
    fn transpose<S: Simd>(&self, simd: S, points: Points, rows: &[u32], axes: &mut [[f32; ROWS]]) {
        let mut each = [&self.origin[..]; ROWS];
        for (lane, point) in each.iter_mut().enumerate() {
            *point = &points.row(rows[lane.min(rows.len() - 1)] as usize)[..self.origin.len()];
        }
        for (axis, (lanes, &origin)) in axes.iter_mut().zip(&self.origin).enumerate() {
            let mut halves = [[0.0; GROUP]; 2];
            for (value, point) in halves.as_flattened_mut().iter_mut().zip(&each) {
                *value = point[axis];
            }
            let (low, high) = (simd.load(halves[0]) - origin, simd.load(halves[1]) - origin);
            *lanes = *simd.narrow(low * self.scale, high * self.scale).lanes();
        }
    }

    /// Each row's best centre, and a bit for each row where no other can be as near. `AT_ONCE`
    /// scores fit in registers.
    #[inline(always)]
    fn try_all<S: Simd, const AT_ONCE: usize>(
        &self,
        simd: S,
        axes: &[[f32; ROWS]],
    ) -> ([f32; ROWS], u32) {
        let (zero, far) = (simd.splat_narrow(0.0), simd.splat_narrow(f32::INFINITY));
        let (mut best, mut second, mut nearest, mut number) = (far, far, zero, zero);
        for panel in self.panels.chunks_exact(axes.len() + 1) {
            for first in (0..PANEL).step_by(AT_ONCE) {
                let mut scores = [zero; AT_ONCE];
                for (at, score) in scores.iter_mut().enumerate() {
                    *score = simd.splat_narrow(panel[0][first + at]);
                }
                for (&axis, centers) in axes.iter().zip(&panel[1..]) {
                    let axis = simd.load_narrow(axis);
                    for (at, score) in scores.iter_mut().enumerate() {
                        *score = axis.mul_add(simd.splat_narrow(centers[first + at]), *score);
                    }
                }
                for score in scores {
                    nearest = score.if_below(best, number, nearest);
                    second = second.min(best.max(score));
                    best = best.min(score);
                    number = number + 1.0;
                }
            }
        }
        let mut square = zero;
        for &axis in axes {
            square = simd.load_narrow(axis).mul_add(simd.load_narrow(axis), square);
        }
        // (|x| + 1)² is at most 2 (x·x + 1). A row that overflows has an infinite margin.
        let margin = (square + 1.0) * (2.0 * score_error(axes.len()));
        (*nearest.lanes(), margin.below(second - best))
    }
}
