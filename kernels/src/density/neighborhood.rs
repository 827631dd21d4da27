//! A row's neighbourhood in LOF (Breunig, Kriegel, Ng and Sander, 2000), and means over it.

/// The leading part of a list of neighbours, nearest first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighborhood {
    pub len: usize,
    pub k_distance: f64,
    /// The least reachability distance from this row: its k-distance, or if that is 0, the
    /// distance to the nearest other location.
    pub least_reach: f64,
}

impl Neighborhood {
    /// k does not count the row, but does count its `copies`, which are not in the list. A row
    /// that is alone has no neighbourhood.
    #[inline]
    pub fn new(
        distances: &[f64],
        weights: &[u32],
        copies: u32,
        k: usize,
        includes_ties: bool,
    ) -> Option<Self> {
        let (mut rows, mut len) = (copies as usize, 0);
        while rows < k && len < distances.len() {
            rows += weights[len] as usize;
            len += 1;
        }
        let k_distance = distances[..len].last().copied().unwrap_or(0.0);
        if includes_ties {
            len += distances[len..].iter().take_while(|&&distance| distance == k_distance).count();
        }
        let beyond_zero =
            || distances.iter().copied().find(|&distance| distance > 0.0).unwrap_or(0.0);
        let least_reach = if k_distance > 0.0 { k_distance } else { beyond_zero() };
        (rows > 0).then_some(Self { len, k_distance, least_reach })
    }
}

/// The mean of values that are not negative, or NaN if one is NaN. The weights are not all 0.
///
/// The sum is of integers, so it is the same in any order and however a weight is divided. They
/// keep 62 bits of the greatest value.
#[inline]
pub fn weighted_mean(values: &[f64], weights: &[u32]) -> f64 {
    const BIAS: u64 = 1023;
    const BITS: u64 = 62;
    // Such values sort as their bits do, with NaN above infinity.
    let greatest = values.iter().map(|value| value.to_bits()).max().unwrap_or(0);
    if !f64::from_bits(greatest).is_finite() {
        return f64::from_bits(greatest);
    }
    let unit_exponent = (greatest >> 52).max(BITS + 1) - BITS;
    let (unit, scale) =
        (f64::from_bits(unit_exponent << 52), f64::from_bits((2 * BIAS - unit_exponent) << 52));
    let (mut sum, mut total) = (0u128, 0u64);
    for (value, &weight) in values.iter().zip(weights) {
        sum += u128::from((value * scale) as i64 as u64) * u128::from(weight);
        total += u64::from(weight);
    }
    (sum / u128::from(total)) as i64 as f64 * unit
}

/// From a neighbour with this least reach. NaN if that is.
#[inline]
pub fn reachability(distance: f64, least_reach: f64) -> f64 {
    if distance > least_reach { distance } else { least_reach }
}

/// The local reachability density, or *lrd*.
#[inline]
pub fn density(mean_reachability: f64) -> f64 {
    1.0 / mean_reachability
}

/// Where all rows are equal, both densities are infinite and the factor is 1.
#[inline]
pub fn outlier_factor(neighbors_lrd: f64, lrd: f64) -> f64 {
    if neighbors_lrd == lrd { 1.0 } else { neighbors_lrd / lrd }
}
