//! AVX2, NEON and portable code, from `fearless_simd`.

use fearless_simd::{Bytes, Select, SimdBase, SimdFloat, SimdMask, f32x16, f64x8, u32x16, u64x8};

use super::vector::{GROUP, NarrowVector, Simd, Vector, WideVector};

impl<S: fearless_simd::Simd> Simd for S {
    type F64s = f64x8<S>;
    type F32s = f32x16<S>;
    const IS_ROOMY: bool = false;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.vectorize(work)
    }

    #[inline(always)]
    fn load(self, lanes: [f64; GROUP]) -> f64x8<S> {
        f64x8::load_array(self, lanes)
    }

    #[inline(always)]
    fn load_narrow(self, lanes: [f32; 16]) -> f32x16<S> {
        f32x16::load_array(self, lanes)
    }

    #[inline(always)]
    fn splat(self, value: f64) -> f64x8<S> {
        self.splat_f64x8(value)
    }

    #[inline(always)]
    fn splat_narrow(self, value: f32) -> f32x16<S> {
        self.splat_f32x16(value)
    }

    #[inline(always)]
    fn narrow(self, low: f64x8<S>, high: f64x8<S>) -> f32x16<S> {
        self.narrow_f64x8(low, high)
    }
}

macro_rules! vector {
    ($vector:ident, $element:ty, $lanes:literal) => {
        impl<S: fearless_simd::Simd> Vector<$element, $lanes> for $vector<S> {
            #[inline(always)]
            fn lanes(&self) -> &[$element; $lanes] {
                self
            }

            #[inline(always)]
            fn min(self, other: Self) -> Self {
                SimdBase::min(self, other)
            }

            #[inline(always)]
            fn max(self, other: Self) -> Self {
                SimdBase::max(self, other)
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                SimdFloat::mul_add(self, factor, addend)
            }

            #[inline(always)]
            fn below(self, other: Self) -> u32 {
                self.simd_lt(other).to_bitmask() as u32
            }

            #[inline(always)]
            fn any_below(self, other: Self) -> bool {
                self.simd_lt(other).any_true()
            }

            #[inline(always)]
            fn if_below(self, other: Self, then: Self, otherwise: Self) -> Self {
                self.simd_lt(other).select(then, otherwise)
            }
        }
    };
}

vector!(f64x8, f64, 8);
vector!(f32x16, f32, 16);

impl<S: fearless_simd::Simd> NarrowVector for f32x16<S> {
    #[inline(always)]
    fn with_bits(self, mask: u32, bits: u32) -> Self {
        (self.bitcast::<u32x16<S>>() & !mask | bits).bitcast()
    }

    #[inline(always)]
    fn greatest(self) -> f32 {
        self.reduce_max()
    }
}

impl<S: fearless_simd::Simd> WideVector for f64x8<S> {
    #[inline(always)]
    fn abs(self) -> Self {
        self.simd.abs_f64x8(self)
    }

    #[inline(always)]
    fn shifted_up(self, before: Self) -> Self {
        before.slide::<7>(self)
    }

    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        (self.bitcast::<u64x8<S>>() << 52).bitcast()
    }

    #[inline(always)]
    fn exponent_to_bits(self) -> Self {
        (self.bitcast::<u64x8<S>>() >> 52).bitcast()
    }

    #[inline(always)]
    fn with_bits(self, mask: u64, bits: u64) -> Self {
        (self.bitcast::<u64x8<S>>() & !mask | bits).bitcast()
    }
}
