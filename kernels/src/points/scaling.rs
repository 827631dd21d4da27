//! Z-scores from sums that do not depend on the order of the rows.
//!
//! Three passes find each feature's range, mean and deviation. Terms are scaled by a power of two
//! and added as integers with 86 fractional bits, which leaves room for 2⁴⁰ rows.

use serde::{Deserialize, Serialize};

use super::bounding_box::{EMPTY_SIDE, join_sides};

const HIGH_BITS: u32 = 62;
const LOW_BITS: u32 = 24;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Feature {
    range: [f64; 2],
    /// Above the magnitude of every value less `mean`.
    unit: f64,
    sum: i128,
    mean: f64,
    deviation: f64,
}

/// The sums, so far, from which [`ZScores`] come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    passes_done: usize,
    rows: u64,
    features: Vec<Feature>,
}

impl Scaling {
    pub const PASSES: usize = 3;

    pub fn new(dims: usize) -> Self {
        let feature = Feature { range: EMPTY_SIDE, unit: 1.0, sum: 0, mean: 0.0, deviation: 0.0 };
        Self { passes_done: 0, rows: 0, features: vec![feature; dims] }
    }

    #[inline]
    pub fn add(&mut self, row: &[f64]) {
        self.rows += 1;
        for (feature, &x) in self.features.iter_mut().zip(row) {
            let term = (x - feature.mean) / feature.unit;
            match self.passes_done {
                0 => feature.range = join_sides(feature.range, [x, x]),
                1 => feature.sum += fixed_point(term),
                _ => feature.sum += fixed_point(term * term),
            }
        }
    }

    /// Adds the rows that a copy, made at the start of this pass, has seen.
    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        for (feature, other) in self.features.iter_mut().zip(&other.features) {
            feature.range = join_sides(feature.range, other.range);
            feature.sum += other.sum;
        }
    }

    pub fn finish_pass(&mut self) {
        let rows = std::mem::take(&mut self.rows) as f64;
        for feature in &mut self.features {
            let sum = std::mem::take(&mut feature.sum) as f64;
            let mean_term = sum / (1u128 << (HIGH_BITS + LOW_BITS)) as f64 / rows;
            match self.passes_done {
                0 => {}
                1 => feature.mean = mean_term * feature.unit,
                _ => feature.deviation = mean_term.sqrt() * feature.unit,
            }
            let [low, high] = feature.range.map(|x| (x - feature.mean).abs());
            feature.unit = libm::scalbn(1.0, libm::frexp(low.max(high)).1);
        }
        self.passes_done += 1;
    }

    /// After the last pass. A feature is constant if it varies only by the share of itself
    /// that `roundings` gives.
    pub fn z_scores(&self, roundings: &[f64]) -> ZScores {
        let scores = self.features.iter().enumerate().map(|(axis, feature)| {
            let Feature { range: [low, high], mean, deviation, .. } = *feature;
            match low < high {
                true if deviation > rounding_of(roundings, axis) * mean.abs() => (mean, deviation),
                true => (mean, 0.0),
                false => (low, 0.0),
            }
        });
        let (means, deviations) = scores.unzip();
        ZScores { means, deviations }
    }
}

/// By how much of itself rounding may have moved a value. One figure stands for all of a vector's axes.
fn rounding_of(roundings: &[f64], axis: usize) -> f64 {
    roundings.get(axis).or(roundings.first()).copied().unwrap_or(0.0)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZScores {
    pub means: Vec<f64>,
    /// A constant feature has 0. It is centred, and keeps its scale.
    pub deviations: Vec<f64>,
}

impl ZScores {
    #[inline]
    pub fn apply(&self, row: &mut [f64]) {
        self.apply_rounded(row, &[]);
    }

    /// A value that is a constant feature's but for rounding becomes exactly 0, so that ties stay ties.
    #[inline]
    pub fn apply_rounded(&self, row: &mut [f64], roundings: &[f64]) {
        /// A single value may stray further than the deviation.
        const STRAY: f64 = 4.0;
        let features = row.iter_mut().zip(&self.means).zip(&self.deviations);
        for (axis, ((x, mean), &deviation)) in features.enumerate() {
            *x = match *x - mean {
                gap if deviation > 0.0 => gap / deviation,
                gap if gap.abs() > STRAY * rounding_of(roundings, axis) * mean.abs() => gap,
                _ => 0.0,
            };
        }
    }

    pub(crate) fn undo(&self, row: &mut [f64]) {
        for ((x, mean), &deviation) in row.iter_mut().zip(&self.means).zip(&self.deviations) {
            *x = *x * if deviation > 0.0 { deviation } else { 1.0 } + mean;
        }
    }
}

/// `term` is below 1 in magnitude.
#[inline]
fn fixed_point(term: f64) -> i128 {
    let scaled = term * (1u64 << HIGH_BITS) as f64;
    let high = scaled as i64;
    let low = ((scaled - high as f64) * (1u64 << LOW_BITS) as f64) as i64;
    (i128::from(high) << LOW_BITS) + i128::from(low)
}
