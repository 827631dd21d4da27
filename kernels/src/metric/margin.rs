//! The margin between what filters rows and what is reported.

use super::distance::Metric;
use super::limits::rounding;
use super::sphere;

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
            // Its estimates may be negative, and allow for rounding themselves.
            Metric::InnerProduct => return Self { metric, factor: 1.0, term: 0.0 },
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

            Metric::Cosine => 2.0 * distance,
            Metric::Haversine => sphere::exact_chord(distance).powi(2),
            _ => distance,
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
