//! The five metrics. Each is a norm, or an increasing function of one, on *embedded* rows: unit
//! vectors for cosine, points of the unit sphere for haversine, and the features themselves for the
//! rest. Indexes and cells work with *lengths* in that norm; results report *distances*.

use serde::{Deserialize, Serialize};

use crate::points::{UNDERFLOW, rounding, squared_distance};
use crate::sphere;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metric {
    Euclidean,
    Manhattan,
    Chebyshev,
    Cosine,
    Haversine,
}

impl Metric {
    /// In the order of their discriminants.
    pub const ALL: [Self; 5] =
        [Self::Euclidean, Self::Manhattan, Self::Chebyshev, Self::Cosine, Self::Haversine];

    /// The reported distance between embedded rows: summed in feature order without fused
    /// multiply-add, so that it has the same bits on every processor.
    #[inline(always)]
    pub fn distance(self, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Self::Cosine => 0.5 * squared_distance(a, b),
            Self::Haversine => sphere::distance(a, b),
            _ => self.length(a.iter().zip(b).map(|(a, b)| a - b)),
        }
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
        !matches!(self, Self::Manhattan | Self::Chebyshev)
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

/// How far apart two *estimates* must be for the reported distances to differ the same way. An
/// estimate is a length, squared if the norm is euclidean, computed in any order.
#[derive(Clone, Copy)]
pub(crate) struct Margin {
    metric: Metric,
    pub factor: f64,
    pub term: f64,
}

impl Margin {
    /// `error` is the estimates' relative error beyond plain rounding.
    #[inline(always)]
    pub fn new(metric: Metric, dims: usize, error: f64) -> Self {
        // For any share h, (length + slack)² <= (1 + h) length² + (1 + 1/h) slack².
        const SHARE: f64 = 1e-4;
        let (share, term) = match metric {
            Metric::Haversine => (SHARE, 2.0 * sphere::SLACK * sphere::SLACK / SHARE),
            // Where numbers underflow, errors are absolute.
            _ => (0.0, f64::MIN_POSITIVE),
        };
        Self { metric, factor: (1.0 + share) * (1.0 + error + rounding(dims)), term }
    }

    /// A row whose estimate reaches this is strictly farther than one with `estimate`.
    #[inline(always)]
    pub fn beyond(self, estimate: f64) -> f64 {
        estimate * self.factor + self.term
    }

    /// A row whose estimate is below this has a reported distance of at most `distance`.
    #[inline(always)]
    pub fn within_distance(self, distance: f64) -> f64 {
        let estimate = match self.metric {
            Metric::Euclidean => distance * distance,
            Metric::Manhattan | Metric::Chebyshev => distance,
            Metric::Cosine => 2.0 * distance,
            Metric::Haversine => sphere::exact_chord(distance).powi(2),
        };
        (estimate - self.term) / self.factor
    }

    /// A row whose estimate reaches this has a reported distance above `distance`.
    #[inline(always)]
    pub fn beyond_distance(self, distance: f64) -> f64 {
        let reach = self.metric.reach(distance);
        self.beyond(if self.metric.has_euclidean_norm() { reach * reach } else { reach })
    }
}
