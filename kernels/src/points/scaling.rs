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
    /// The weight of the rows that lack it.
    absent: i128,
    mean: f64,
    deviation: f64,
}

/// The sums, so far, from which [`ZScores`] come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    passes_done: usize,
    /// The greatest weight, and after the first pass the least power of two that is no smaller.
    weight_unit: f64,
    weight: i128,
    features: Vec<Feature>,
}

impl Scaling {
    pub const PASSES: usize = 3;

    pub fn new(dims: usize) -> Self {
        let feature =
            Feature { range: EMPTY_SIDE, unit: 1.0, sum: 0, absent: 0, mean: 0.0, deviation: 0.0 };
        Self { passes_done: 0, weight_unit: 0.0, weight: 0, features: vec![feature; dims] }
    }

    /// A NaN stands for the mean. Any values past the last feature are left out.
    #[inline]
    pub fn add(&mut self, row: &[f64], weight: f64) {
        if weight == 0.0 {
            return;
        }
        self.weight_unit = self.weight_unit.max(weight);
        let share = weight / self.weight_unit;
        self.weight += fixed_point(share);
        for (feature, &x) in self.features.iter_mut().zip(row) {
            let term = (x - feature.mean) / feature.unit;
            match self.passes_done {
                _ if x.is_nan() => feature.absent += fixed_point(share),
                0 => feature.range = join_sides(feature.range, [x, x]),
                1 => feature.sum += fixed_point(term * share),
                _ => feature.sum += fixed_point(term * term * share),
            }
        }
    }

    /// Adds the rows that a copy, made at the start of this pass, has seen.
    pub fn merge(&mut self, other: &Self) {
        self.weight += other.weight;
        self.weight_unit = self.weight_unit.max(other.weight_unit);
        for (feature, other) in self.features.iter_mut().zip(&other.features) {
            feature.range = join_sides(feature.range, other.range);
            feature.sum += other.sum;
            feature.absent += other.absent;
        }
    }

    pub fn finish_pass(&mut self) {
        let weight = std::mem::take(&mut self.weight);
        let (fraction, exponent) = libm::frexp(self.weight_unit);
        self.weight_unit = libm::scalbn(1.0, exponent - i32::from(fraction == 0.5));
        for feature in &mut self.features {
            let (sum, absent) =
                (std::mem::take(&mut feature.sum), std::mem::take(&mut feature.absent));
            let mean_term = sum as f64
                / (if self.passes_done == 1 { weight - absent } else { weight }).max(1) as f64;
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
    /// that `roundings` gives. One that no row has gets a mean of NaN.
    pub fn z_scores(&self, roundings: &[f64]) -> ZScores {
        let scores = self.features.iter().enumerate().map(|(axis, feature)| {
            let Feature { range: [low, high], mean, deviation, .. } = *feature;
            match low < high {
                true if deviation > rounding_of(roundings, axis) * mean.abs() => (mean, deviation),
                true => (mean, 0.0),
                false if low == high => (low, 0.0),
                false => (f64::NAN, 0.0),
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ZScores {
    pub means: Vec<f64>,
    /// A constant feature has 0. It is centred, and keeps its scale. With no deviations, the
    /// means only fill holes, and no value changes.
    pub deviations: Vec<f64>,
}

impl ZScores {
    /// Puts its feature's mean in the place of each NaN.
    pub fn fill(&self, row: &mut [f64]) {
        row.iter_mut()
            .zip(&self.means)
            .filter(|(x, _)| x.is_nan())
            .for_each(|(x, mean)| *x = *mean);
    }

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

/// `term` is at most 1 in magnitude.
#[inline]
fn fixed_point(term: f64) -> i128 {
    let scaled = term * (1u64 << HIGH_BITS) as f64;
    let high = scaled as i64;
    let low = ((scaled - high as f64) * (1u64 << LOW_BITS) as f64) as i64;
    (i128::from(high) << LOW_BITS) + i128::from(low)
}
