//! Series without branches, which loops over rows can vectorise. None fuses a multiply and an add.

use std::f64::consts::PI;

/// The short series hold up to this argument.
const SHORT: f64 = 1.0 / 16.0;
/// A short series' sum beyond its first term, and `libm`'s, differ by less than this share.
const DOUBT: f64 = 1e-14;

/// Taylor's, after the first term, in powers of the square.
const SINE: [f64; 7] = alternating(1);
const COSINE: [f64; 8] = alternating(0);
const ARCSINE: [f64; 6] =
    [1.0 / 6.0, 3.0 / 40.0, 15.0 / 336.0, 105.0 / 3456.0, 945.0 / 42240.0, 10395.0 / 599_040.0];

const fn alternating<const N: usize>(mut power: u32) -> [f64; N] {
    let (mut terms, mut factorial, mut at) = ([0.0; N], 1.0, 0);
    while at < N {
        factorial *= -(((power + 1) * (power + 2)) as f64);
        terms[at] = 1.0 / factorial;
        (power, at) = (power + 2, at + 1);
    }
    terms
}

#[inline(always)]
fn series(terms: &[f64], square: f64) -> f64 {
    let mut sum = terms[terms.len() - 1];
    for at in (0..terms.len() - 1).rev() {
        sum = sum * square + terms[at];
    }
    sum * square
}

/// Ziv's test: if the sum rounds the same way at both ends of its doubt, `libm`'s does too.
#[inline(always)]
fn if_certain(x: f64, terms: &[f64]) -> f64 {
    let rest = x * series(terms, x * x);
    let [low, high] = [x + rest * (1.0 - DOUBT), x + rest * (1.0 + DOUBT)];
    if (low == high) & (x.abs() <= SHORT) { low } else { f64::NAN }
}

/// `libm::sin` to the bit, or else NaN, as it is for all but small angles.
#[inline(always)]
pub(super) fn short_sine(x: f64) -> f64 {
    if_certain(x, &SINE[..4])
}

/// The same for `libm::asin`.
#[inline(always)]
pub(super) fn short_arcsine(x: f64) -> f64 {
    if_certain(x, &ARCSINE)
}

/// Each within 3e-16, for an angle of a turn or two at most.
#[inline(always)]
pub(super) fn sine_and_cosine(degrees: f64) -> [f64; 2] {
    /// Adding it leaves a whole number in the lowest bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let quarters = degrees * (1.0 / 90.0) + ROUNDER;
    let x = (degrees - (quarters - ROUNDER) * 90.0) * (PI / 180.0);
    let [sine, cosine] = [x + x * series(&SINE, x * x), 1.0 + series(&COSINE, x * x)];
    let [sine, cosine] = if quarters.to_bits() & 1 == 0 { [sine, cosine] } else { [cosine, -sine] };
    if quarters.to_bits() & 2 == 0 { [sine, cosine] } else { [-sine, -cosine] }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Spread evenly over 0 to 1, and with all their digits.
    fn shares() -> impl Iterator<Item = f64> {
        (1..1_000_000u64).map(|at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64 / u64::MAX as f64)
    }

    #[test]
    fn short_series_give_the_bits_of_libm_or_nothing() {
        let mut certain = 0;
        for x in shares().flat_map(|share| [share * 0.07, -libm::exp2(-40.0 * share), 0.0]) {
            for (short, full) in [(short_sine(x), libm::sin(x)), (short_arcsine(x), libm::asin(x))]
            {
                assert!(short.is_nan() || short == full, "{x}");
                certain += usize::from(short == full);
            }
        }
        assert!(certain > 5_000_000);
    }

    #[test]
    fn sines_of_degrees_are_close() {
        for degrees in
            shares().map(|share| share * 540.0 - 180.0).chain([-180.0, -90.0, 45.0, 360.0])
        {
            let (sine, cosine) = libm::sincos(degrees.to_radians());
            let [own_sine, own_cosine] = sine_and_cosine(degrees);
            assert!((own_sine - sine).abs().max((own_cosine - cosine).abs()) < 1e-15, "{degrees}");
        }
    }
}
