//! Small formulas, and functions that `libm` lacks or has only for one number at a time.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use crate::simd::{F64s, Simd, Vector, WideVector};

/// From here on, a float's lowest bit is worth 1.
const WHOLE: f64 = (1u64 << 52) as f64;
const EXPONENT: u64 = 0x7ff << 52;
const BIAS: f64 = 1023.0;

/// [`exp`] gives 0 below this, so that no product of two results is subnormal, and slow.
pub(crate) const LEAST_EXPONENT: f64 = -300.0;

/// For `x` up to 0.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: F64s<S>) -> F64s<S> {
    /// Has few enough digits that a multiple of it is exact.
    const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
    const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;
    const TAYLOR: [f64; 13] = {
        let (mut terms, mut power) = ([1.0; 13], 1);
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let least = simd.splat(LEAST_EXPONENT);
    let biased = x.max(least) * LOG2_E + (WHOLE + BIAS);
    let halvings = biased - (WHOLE + BIAS);
    let rest = x.max(least) - halvings * LN_2_HIGH - halvings * LN_2_LOW;
    let mut sum = simd.splat(0.0);
    for &term in TAYLOR.iter().rev() {
        sum = sum * rest + term;
    }
    x.if_below(least, simd.splat(0.0), sum * biased.bits_to_exponent())
}

/// For `x` that is not negative. Gives about -709 for 0 and subnormal numbers.
#[inline(always)]
pub(crate) fn ln<S: Simd>(simd: S, x: F64s<S>) -> F64s<S> {
    let exponent = x.exponent_to_bits().with_bits(EXPONENT, WHOLE.to_bits()) - (WHOLE + BIAS);
    let (digits, root) = (x.with_bits(EXPONENT, 1f64.to_bits()), simd.splat(SQRT_2));
    let exponent = digits.if_below(root, exponent, exponent + 1.0);
    let digits = digits.if_below(root, digits, digits * 0.5);
    // The series of 2 atanh(t).
    let t = (digits - 1.0) / (digits + 1.0);
    let (square, mut sum) = (t * t, simd.splat(0.0));
    for power in (0..10).rev() {
        sum = sum * square + 2.0 / f64::from(2 * power + 1);
    }
    exponent * LN_2 + sum * t
}

/// The derivative of `lgamma`, for positive `x`.
pub(crate) fn digamma(mut x: f64) -> f64 {
    const SERIES: [f64; 5] = [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0];
    let mut skipped = 0.0;
    while x < 10.0 {
        skipped += 1.0 / x;
        x += 1.0;
    }
    let series = SERIES.iter().rev().fold(0.0, |sum, term| (sum + term) / (x * x));
    libm::log(x) - 0.5 / x - series - skipped
}

/// [`digamma`] to within 1e-7, for `x` from 1e-50 to 1e50.
#[inline(always)]
pub(crate) fn digammas<S: Simd>(simd: S, x: F64s<S>) -> F64s<S> {
    // ψ(x) = ψ(x + 4) - 1/x - 1/(x + 1) - 1/(x + 2) - 1/(x + 3), over one denominator.
    let outer = x * (x + 3.0);
    let skipped = (x * 2.0 + 3.0) * (outer * 2.0 + 2.0) / (outer * (outer + 2.0));
    let inverse = simd.splat(1.0) / (x + 4.0);
    let square = inverse * inverse;
    let series = ((square * (1.0 / 252.0) - 1.0 / 120.0) * square + 1.0 / 12.0) * square;
    ln(simd, x + 4.0) - inverse * 0.5 - series - skipped
}

/// A squared distance from two squared `lengths`, added up, and a `product`. None if too many of
/// its digits cancel, so that it must be measured from differences.
#[inline(always)]
pub(crate) fn square_from(lengths: f64, product: f64) -> Option<f64> {
    const LEAST_SHARE: f64 = 1e-6;
    Some(lengths - 2.0 * product).filter(|&square| square > LEAST_SHARE * lengths)
}

/// The values before this row in a lower triangle.
pub(crate) fn triangle(row: usize) -> usize {
    row * (row + 1) / 2
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InstructionSet;
    use crate::simd::dispatch;

    #[test]
    fn vector_functions_agree_with_libm() {
        for (set, step) in
            InstructionSet::all().into_iter().flat_map(|set| [set; 3000].into_iter().zip(0..))
        {
            let (x, power) = (-f64::from(step) * 0.0999, libm::exp(-f64::from(step) * 0.0999));
            let [ours, log] = dispatch!(set, simd => {
                [exp(simd, simd.splat(x)).lanes()[0], ln(simd, simd.splat(power)).lanes()[0]]
            });
            let positive = f64::from(step + 1) * 0.01;
            let psi = dispatch!(set, simd => digammas(simd, simd.splat(positive)).lanes()[0]);
            assert!((psi - digamma(positive)).abs() < 1e-7, "digamma({positive}) = {psi}");
            assert!((ours / power - 1.0).abs() < 1e-15, "exp({x}) = {ours}");
            assert!((log - libm::log(power)).abs() <= 1e-15 * x.abs(), "ln({power}) = {log}");
        }
    }

    #[test]
    fn digamma_has_its_published_values() {
        const EULER: f64 = 0.577_215_664_901_532_9;
        assert!((digamma(1.0) + EULER).abs() < 1e-13);
        assert!((digamma(0.5) + EULER + 2.0 * LN_2).abs() < 1e-13);
    }
}
