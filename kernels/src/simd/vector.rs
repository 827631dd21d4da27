//! The two vector shapes that every instruction set provides.

use std::ops::{Add, Div, Mul, Sub};

/// Queries that search together, one in each SIMD lane.
pub(crate) const GROUP: usize = 8;

pub(crate) type F64s<S> = <S as Simd>::F64s;
pub(crate) type F32s<S> = <S as Simd>::F32s;

/// Proof that the processor has an instruction set.
pub(crate) trait Simd: Copy {
    type F64s: WideVector;
    type F32s: NarrowVector;
    /// Whether it has 32 registers that each hold a whole vector.
    const IS_ROOMY: bool;

    /// Compiles `work` for this instruction set, as far as it is inlined.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;
    fn load(self, lanes: [f64; GROUP]) -> Self::F64s;
    fn load_narrow(self, lanes: [f32; 16]) -> Self::F32s;
    fn splat(self, value: f64) -> Self::F64s;
    fn splat_narrow(self, value: f32) -> Self::F32s;
    /// Rounds to nearest.
    fn narrow(self, low: Self::F64s, high: Self::F64s) -> Self::F32s;
}

/// No lane is ever NaN, so `min` and `max` are the processor's own.
pub(crate) trait Vector<T, const LANES: usize>:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Add<T, Output = Self>
    + Sub<T, Output = Self>
    + Mul<T, Output = Self>
{
    fn lanes(&self) -> &[T; LANES];
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// Fused where the processor can, so only for estimates.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// One bit for each lane that is less than the other's.
    fn below(self, other: Self) -> u32;
    fn any_below(self, other: Self) -> bool;
    /// `then` in the lanes that are less than the other's, and `otherwise` in the rest.
    fn if_below(self, other: Self, then: Self, otherwise: Self) -> Self;
}

pub(crate) trait WideVector: Vector<f64, GROUP> + Div<Output = Self> {
    fn abs(self) -> Self;
    /// Each lane takes the one below it, and the first takes the last of `before`.
    fn shifted_up(self, before: Self) -> Self;
    /// Shifts each lane's lowest bits into the place of its exponent.
    fn bits_to_exponent(self) -> Self;
    /// Shifts each lane's exponent into the place of its lowest bits.
    fn exponent_to_bits(self) -> Self;
    /// Replaces the bits of `mask` in each lane.
    fn with_bits(self, mask: u64, bits: u64) -> Self;
}

pub(crate) trait NarrowVector: Vector<f32, 16> {
    /// Replaces the bits of `mask` in each lane.
    fn with_bits(self, mask: u32, bits: u32) -> Self;
    fn greatest(self) -> f32;
}

/// The lanes that a comparison's `mask` has a bit for, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}
