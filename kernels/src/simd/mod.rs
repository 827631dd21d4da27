//! The instruction sets that a kernel can run on, and the two vector shapes that they share.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod library;
mod prefetch;

use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

pub(crate) use self::prefetch::prefetch;
use crate::Points;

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

/// An instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(pub(crate) Set);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable(fearless_simd::Fallback),
}

impl InstructionSet {
    /// The widest one, unless `PKNN_NO_AVX512` is set, which lets one machine measure both.
    pub fn best() -> Self {
        static BEST: LazyLock<InstructionSet> = LazyLock::new(|| {
            let all = InstructionSet::all();
            #[cfg(target_arch = "x86_64")]
            if matches!(all[0].0, Set::Avx512(_)) && std::env::var_os("PKNN_NO_AVX512").is_some() {
                return all[1];
            }
            all[0]
        });
        *BEST
    }

    /// Widest first, so that tests can compare their results.
    pub fn all() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Set::Avx512),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(Set::Avx2),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::new().as_neon().map(Set::Neon),
            Some(Set::Portable(fearless_simd::Fallback::new())),
        ];
        sets.into_iter().flatten().map(Self).collect()
    }
}

/// Evaluates `$work` with `$simd` bound to the instruction set. Whatever it calls with vectors
/// must be `#[inline(always)]`.
macro_rules! dispatch {
    ($instructions:expr, $simd:ident => $work:expr) => {{
        use $crate::simd::{Set, Simd};
        match $instructions.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
            #[cfg(target_arch = "aarch64")]
            Set::Neon($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
            Set::Portable($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
        }
    }};
}

pub(crate) use dispatch;

/// Transposes the group that starts at row `first` into one vector for each axis.
///
/// Lanes past the last row repeat it, so they visit nothing new.
#[inline(always)]
pub(crate) fn load_group<'a, S: Simd>(
    simd: S,
    points: Points,
    first: usize,
    axes: impl IntoIterator<Item = &'a mut F64s<S>>,
) where
    F64s<S>: 'a,
{
    let last = points.len() - 1;
    let mut starts = [0; GROUP];
    for (lane, start) in starts.iter_mut().enumerate() {
        *start = (first + lane).min(last) * points.dims();
    }
    for (axis, vector) in axes.into_iter().enumerate() {
        let mut values = [0.0; GROUP];
        for (value, start) in values.iter_mut().zip(starts) {
            *value = points.values()[start + axis];
        }
        *vector = simd.load(values);
    }
}
