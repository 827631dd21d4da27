//! Turns rows into codes. No step is fused, so every processor makes the same.

use std::ops::Range;

use rayon::prelude::*;

use crate::metric::squared_distance;
use crate::points::{ABREAST, Points, Stored};
use crate::random::hash;
use crate::simd::bytes::{MOST_CODE, MOST_LENGTH, Quad, RUN, ZERO};
use crate::simd::{F32s, InstructionSet, NarrowVector, Simd, Vector, dispatch};

const LANES: usize = 16;
const QUADS_PER_VECTOR: usize = LANES / 4;
/// A row farther from the origin has no code, but the error [`ENDLESS`].
const LONGEST: f32 = 1e15;
/// A length from here up stands for infinity, yet has a square.
pub(super) const ENDLESS: f32 = 1e18;
/// Every error is at least this, which keeps all products clear of underflow.
const SHORTEST: f32 = 1e-12;
/// A square between codes errs in f32 by under 2⁻²⁰ of their own squares, so its root by under this
/// share of their lengths. The rest of it covers the rounding of the rotation, and of reported distances.
const ROUNDING: f32 = 1.05e-3;
/// Adding it leaves a whole number in the lowest bits.
const ROUNDER: f32 = 12_582_912.0;
const SAMPLE_ROWS: usize = 63;
const ROWS_PER_TASK: usize = 256;

/// An origin and a unit. Errors grow with the length from the origin, so it lies among the rows.
#[derive(Debug)]
pub(crate) struct Frame {
    origin: Vec<f64>,
    /// One over the unit.
    pub scale: f64,
}

/// What is known of a row beside its integers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Code {
    /// The length that one unit of the integers stands for.
    pub step: f32,
    pub square: f32,
    pub error: f32,
}

#[derive(Default)]
pub(crate) struct Codes {
    quads: usize,
    values: Vec<Quad>,
    pub rows: Vec<Code>,
}

impl Codes {
    #[inline(always)]
    pub fn values(&self, row: u32) -> &[Quad] {
        &self.values[row as usize * self.quads..][..self.quads]
    }

    #[inline(always)]
    pub fn error(&self, row: u32) -> f32 {
        self.rows[row as usize].error
    }

    pub fn all(&self) -> Range<u32> {
        0..self.rows.len() as u32
    }
}

/// The median of each axis, which no outlier moves.
pub(crate) fn center_of<'a>(points: impl Iterator<Item = &'a [f64]> + Clone) -> Vec<f64> {
    let median = |axis: usize| {
        let mut values: Vec<_> = points.clone().map(|point| point[axis]).collect();
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    (0..points.clone().next().map_or(0, <[f64]>::len)).map(median).collect()
}

impl Frame {
    pub fn new(origin: Vec<f64>, unit: f64) -> Self {
        // Below this, reported distances underflow by more than the errors allow for.
        Self { origin, scale: 1.0 / unit.max(1e-140) }
    }

    /// There is at least one row.
    pub fn around(rows: Stored) -> Self {
        let spaced = (0..rows.len() as u32).step_by(rows.len().div_ceil(SAMPLE_ROWS));
        let sample = rows.take(spaced);
        let sample = || sample.chunks_exact(rows.dims());
        let origin = center_of(sample());
        let mut squares: Vec<_> = sample().map(|row| squared_distance(row, &origin)).collect();
        squares.retain(|&square| square > 0.0);
        squares.sort_by(f64::total_cmp);
        let unit = squares.get(squares.len() / 2).map_or(1.0, |square| square.sqrt());
        Self::new(origin, unit)
    }

    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// A length that is no shorter than this one of the rows' own units.
    #[inline(always)]
    pub fn reach(&self, length: f64) -> f32 {
        ((length * self.scale * (1.0 + 1e-6)) as f32).min(ENDLESS)
    }

    /// In the rows' own units.
    #[inline(always)]
    pub fn square(&self, length: f32) -> f64 {
        if length < ENDLESS {
            (f64::from(length.max(0.0)) / self.scale).powi(2)
        } else {
            f64::INFINITY
        }
    }

    pub fn code_all(&self, rows: Points) -> Codes {
        self.code(Stored::Wide(rows), &Vec::from_iter(0..rows.len() as u32))
    }

    /// The codes of some `members` of the rows, in that order.
    pub fn code(&self, rows: Stored, members: &[u32]) -> Codes {
        let mut codes = self.blank(members.len());
        self.write(rows, members, &mut codes.values, &mut codes.rows);
        codes
    }

    /// As [`code`](Self::code), on all the threads of a pool.
    pub fn code_in_parallel(&self, rows: Stored, members: &[u32]) -> Codes {
        let mut codes = self.blank(members.len());
        let values = codes.values.par_chunks_mut(ROWS_PER_TASK * codes.quads);
        let tasks = values.zip(codes.rows.par_chunks_mut(ROWS_PER_TASK));
        tasks
            .zip(members.par_chunks(ROWS_PER_TASK))
            .for_each(|((values, codes), members)| self.write(rows, members, values, codes));
        codes
    }

    fn blank(&self, rows: usize) -> Codes {
        let quads = self.origin.len().div_ceil(LANES) * QUADS_PER_VECTOR;
        Codes { quads, values: vec![[0; 4]; rows * quads], rows: vec![Code::default(); rows] }
    }

    fn write(&self, rows: Stored, members: &[u32], values: &mut [Quad], codes: &mut [Code]) {
        let (dims, mut embedded) = (self.origin.len(), Vec::new());
        let mut vectors = vec![[0.0; LANES]; dims.div_ceil(LANES)];
        let mut outputs = values.chunks_exact_mut(vectors.len() * QUADS_PER_VECTOR).zip(codes);
        dispatch!(InstructionSet::best(), simd => for members in members.chunks(ABREAST) {
            embedded.clear();
            rows.append(members.iter().copied(), &mut embedded);
            for (row, (values, code)) in embedded.chunks_exact(dims).zip(outputs.by_ref()) {
                let (moved, padding) = vectors.as_flattened_mut().split_at_mut(dims);
                for ((moved, x), origin) in moved.iter_mut().zip(row).zip(&self.origin) {
                    *moved = ((x - origin) * self.scale) as f32;
                }
                padding.fill(0.0);
                *code = round(simd, &mut vectors, values);
            }
        });
    }
}

/// Spreads each axis over many, so that no few take up the range of the integers: a Hadamard
/// transform of the first vectors, and one of the last, each after random signs.
#[inline(always)]
fn rotate<S: Simd>(simd: S, vectors: &mut [[f32; LANES]]) {
    let (len, size) = (vectors.len(), 1 << vectors.len().ilog2());
    let factor = 1.0 / (size as f32).sqrt();
    for first in [0, len - size].into_iter().take(if size == len { 1 } else { 2 }) {
        let (vectors, signs) = (&mut vectors[first..][..size], hash(0, first as u64));
        for (at, vector) in vectors.iter_mut().enumerate() {
            let factor = if signs >> (at % 61) & 1 == 0 { factor } else { -factor };
            *vector = *(simd.load_narrow(*vector) * factor).lanes();
        }
        for level in 0..size.ilog2() {
            for pair in vectors.chunks_exact_mut(2 << level) {
                let (low, high) = pair.split_at_mut(1 << level);
                for (low, high) in low.iter_mut().zip(high) {
                    let (a, b) = (simd.load_narrow(*low), simd.load_narrow(*high));
                    (*low, *high) = (*(a + b).lanes(), *(a - b).lanes());
                }
            }
        }
    }
}

/// The sums of the first two lanes of each four, and of the last two.
#[inline(always)]
fn halves<S: Simd>(vector: F32s<S>) -> [f32; 2] {
    let lanes = vector.lanes();
    let sum = |at: usize| (lanes[at] + lanes[at + 8]) + (lanes[at + 4] + lanes[at + 12]);
    [sum(0) + sum(1), sum(2) + sum(3)]
}

#[inline(always)]
fn round<S: Simd>(simd: S, vectors: &mut [[f32; LANES]], values: &mut [Quad]) -> Code {
    rotate(simd, vectors);
    let zero = simd.splat_narrow(0.0);
    let (mut greatest, mut longest, mut total) = (zero, 0f32, 0.0);
    for run in vectors.chunks(RUN / QUADS_PER_VECTOR) {
        let mut squares = zero;
        for &vector in run {
            let square = simd.load_narrow(vector) * simd.load_narrow(vector);
            (squares, greatest) = (squares + square, greatest.max(square));
        }
        let [a, b] = halves::<S>(squares);
        (longest, total) = (longest.max(a).max(b), total + a + b);
    }
    // An overflow leaves infinity or NaN, which are in no range.
    if !(SHORTEST * SHORTEST..LONGEST * LONGEST).contains(&total) {
        values.fill([ZERO; 4]);
        return Code {
            error: if total < 1.0 { 2.0 * SHORTEST } else { ENDLESS },
            ..Code::default()
        };
    }
    // Rounding lengthens a half of 64 values by at most 4.
    let step = (greatest.greatest().sqrt() / MOST_CODE).max(longest.sqrt() / (MOST_LENGTH - 4.1));
    let (per_step, mut squares, mut errors) = (1.0 / step, zero, zero);
    for (&vector, values) in
        vectors.iter().zip(values.as_flattened_mut().as_chunks_mut::<LANES>().0)
    {
        let exact = simd.load_narrow(vector) * per_step;
        let shifted = exact + (ROUNDER + f32::from(ZERO));
        let whole = shifted - (ROUNDER + f32::from(ZERO));
        (squares, errors) = (squares + whole * whole, errors + (exact - whole) * (exact - whole));
        for (value, lane) in values.iter_mut().zip(shifted.lanes()) {
            *value = lane.to_bits() as u8;
        }
    }
    let ([a, b], [c, d]) = (halves::<S>(squares), halves::<S>(errors));
    let error = step * (1.01 * (c + d).sqrt() + ROUNDING * (a + b).sqrt()) + SHORTEST;
    Code { step, square: (a + b) * step * step, error }
}
