//! Z-scores from sums that do not depend on the order of the rows.
//!
//! Three passes find each feature's range, mean and deviation. Terms are scaled by a power of two
//! and added as integers with 86 fractional bits, which leaves room for 2⁴⁰ rows.

use serde::{Deserialize, Serialize};

use crate::points::{EMPTY_SIDE, join_sides};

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

    /// After the last pass.
    pub fn z_scores(&self) -> ZScores {
        let (means, deviations) = (self.features.iter())
            .map(
                |&Feature { range: [low, high], mean, deviation, .. }| {
                    if low < high { (mean, deviation) } else { (low, 0.0) }
                },
            )
            .unzip();
        ZScores { means, deviations }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZScores {
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

impl ZScores {
    /// A constant feature becomes 0.
    #[inline]
    pub fn apply(&self, row: &mut [f64]) {
        for ((x, mean), &deviation) in row.iter_mut().zip(&self.means).zip(&self.deviations) {
            *x = if deviation > 0.0 { (*x - mean) / deviation } else { 0.0 };
        }
    }

    pub(crate) fn undo(&self, row: &mut [f64]) {
        for ((x, mean), deviation) in row.iter_mut().zip(&self.means).zip(&self.deviations) {
            *x = *x * deviation + mean;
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
