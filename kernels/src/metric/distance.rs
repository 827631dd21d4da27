//! Each metric's distance, norm and embedding.

use serde::{Deserialize, Serialize};

use super::limits::{UNDERFLOW, rounding};
use super::{bits, sphere};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metric {
    Euclidean,
    Manhattan,
    Chebyshev,
    Cosine,
    Haversine,
    Hamming,
    Jaccard,
    InnerProduct,
}

impl Metric {
    /// In the order of their discriminants.
    pub const ALL: [Self; 8] = [
        Self::Euclidean,
        Self::Manhattan,
        Self::Chebyshev,
        Self::Cosine,
        Self::Haversine,
        Self::Hamming,
        Self::Jaccard,
        Self::InnerProduct,
    ];

    /// Whether boxes and cells can rule rows out.
    #[inline(always)]
    pub const fn is_geometric(self) -> bool {
        !self.counts_bits() && !matches!(self, Self::InnerProduct)
    }

    #[inline(always)]
    pub const fn counts_bits(self) -> bool {
        matches!(self, Self::Hamming | Self::Jaccard)
    }

    /// The reported distance between embedded rows: summed in feature order without fused
    /// multiply-add, so that it has the same bits on every processor.
    #[inline(always)]
    pub fn distance(self, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Self::Cosine => 0.5 * squared_distance(a, b),
            Self::Haversine => sphere::distance(a, b),
            Self::Hamming | Self::Jaccard => bits::distance(self, a, b),
            // Subtracted, since negating would give -0.
            Self::InnerProduct => 0.0 - a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b),
            _ => self.length(a.iter().zip(b).map(|(a, b)| a - b)),
        }
    }

    /// No row of a box is nearer to `query` than this, if `corner` is the box's nearest point.
    pub(crate) fn least_distance(self, query: &[f64], corner: &[f64]) -> f64 {
        if self != Self::Haversine {
            // Each step of the sum rounds the same way for a longer difference.
            return self.distance(query, corner);
        }
        let chord = squared_distance(&query[..sphere::AXES], &corner[..sphere::AXES]).sqrt();
        sphere::arc((chord - sphere::SLACK).max(0.0).powi(2))
    }

    /// The reported distance with this square, under euclidean or cosine.
    #[inline(always)]
    pub(crate) fn of_square(self, square: f64) -> f64 {
        if self == Self::Cosine { 0.5 * square } else { square.sqrt() }
    }

    /// The embedded form of finite features, or none for a zero vector under cosine.
    pub fn embed(self, features: &[f64]) -> Option<Vec<f64>> {
        let mut row = features.to_vec();
        match self {
            Self::Cosine => normalize(&mut row).then_some(row),
            Self::Haversine => Some(sphere::embed(row[0], row[1]).into()),
            _ => Some(row),
        }
    }

    /// How many of an embedded row's leading values place it.
    #[inline(always)]
    pub const fn axes(self, dims: usize) -> usize {
        if matches!(self, Self::Haversine) { sphere::AXES } else { dims }
    }

    #[inline(always)]
    pub(crate) const fn has_euclidean_norm(self) -> bool {
        matches!(self, Self::Euclidean | Self::Cosine | Self::Haversine)
    }

    #[inline(always)]
    pub(crate) fn length(self, vector: impl Iterator<Item = f64>) -> f64 {
        match self {
            Self::Manhattan => vector.fold(0.0, |sum, x| sum + x.abs()),
            Self::Chebyshev => vector.fold(0.0, |most, x| x.abs().max(most)),
            _ => vector.fold(0.0, |sum, x| sum + x * x).sqrt(),
        }
    }

    /// The greatest product of `vector` with a vector of length 1.
    pub(crate) fn dual_length(self, vector: impl Iterator<Item = f64>) -> f64 {
        match self {
            Self::Manhattan => Self::Chebyshev.length(vector),
            Self::Chebyshev => Self::Manhattan.length(vector),
            _ => self.length(vector),
        }
    }

    /// The greatest euclidean length of a vector of length 1.
    pub(crate) fn stretch(self, dims: usize) -> f64 {
        if self == Self::Chebyshev { (dims as f64).sqrt() } else { 1.0 }
    }

    /// No row within `distance` of another is at a greater computed length from it.
    #[inline(always)]
    pub fn reach(self, distance: f64) -> f64 {
        match self {
            Self::Cosine => (2.0 * distance).sqrt() * (1.0 + 4.0 * f64::EPSILON) + UNDERFLOW,
            Self::Haversine => sphere::chord(distance) + sphere::SLACK,
            _ => distance,
        }
    }

    /// No row at this computed `length` from another, or beyond, has a lesser reported distance from it.
    #[inline(always)]
    pub(crate) fn least_distance_at(self, length: f64, dims: usize) -> f64 {
        let slack = if self == Self::Haversine { sphere::SLACK } else { UNDERFLOW };
        let length = (length * (1.0 - 2.0 * rounding(dims)) - slack).max(0.0);
        match self {
            Self::Cosine => 0.5 * length * length,
            Self::Haversine => sphere::RADIUS * length,
            _ => length,
        }
    }

    /// Widens a length by whatever rounding may have taken from it, or from a distance that it stands for.
    #[inline(always)]
    pub(crate) fn padded(self, length: f64, dims: usize) -> f64 {
        let slack = if self == Self::Haversine { sphere::SLACK } else { UNDERFLOW };
        length * (1.0 + 2.0 * rounding(dims)) + slack
    }
}

/// Scales `row` to a euclidean length of 1. Returns false for a zero vector.
pub fn normalize(row: &mut [f64]) -> bool {
    /// A power of two, which changes no digit, that lifts the least number clear of underflow.
    const LIFT: f64 = f64::from_bits((1023 + 700) << 52);
    let mut length = Metric::Euclidean.length(row.iter().copied());
    if length < 1e-140 {
        row.iter_mut().for_each(|x| *x *= LIFT);
        length = Metric::Euclidean.length(row.iter().copied());
    }
    if length > 0.0 {
        row.iter_mut().for_each(|x| *x /= length);
    }
    length > 0.0
}

#[inline(always)]
pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b))
}
