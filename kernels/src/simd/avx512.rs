//! AVX-512 Foundation. `fearless_simd` asks for Ice Lake's extensions, which would leave Skylake
//! and Cascade Lake servers at half their width.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::vector::{GROUP, NarrowVector, Simd, Vector, WideVector};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

#[derive(Clone, Copy)]
pub(crate) struct Wide(__m512d);

#[derive(Clone, Copy)]
pub(crate) struct Narrow(__m512);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let is_supported = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        is_supported.then_some(Self(()))
    }
}

#[target_feature(enable = "avx512f,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
fn with_features<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Methods whose bodies need the features that [`Avx512::detect`] checks, and nothing else.
macro_rules! with_proof {
    ($(fn $name:ident($self:ident $(, $argument:ident: $kind:ty)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($self $(, $argument: $kind)*) -> $result {
            // SAFETY: `self` is an `Avx512`, which only `detect` makes, or a vector made from one.
            unsafe { $body }
        }
    )*};
}

impl Simd for Avx512 {
    type F64s = Wide;
    type F32s = Narrow;
    const IS_ROOMY: bool = true;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: only `detect` makes an `Avx512`.
        unsafe { with_features(work) }
    }

    with_proof! {
        fn load(self, lanes: [f64; GROUP]) -> Wide { Wide(_mm512_loadu_pd(lanes.as_ptr())) }
        fn load_narrow(self, lanes: [f32; 16]) -> Narrow { Narrow(_mm512_loadu_ps(lanes.as_ptr())) }
        fn splat(self, value: f64) -> Wide { Wide(_mm512_set1_pd(value)) }
        fn splat_narrow(self, value: f32) -> Narrow { Narrow(_mm512_set1_ps(value)) }
        fn narrow(self, low: Wide, high: Wide) -> Narrow {
            let low = _mm512_castps256_ps512(_mm512_cvtpd_ps(low.0));
            Narrow(_mm512_insertf32x8::<1>(low, _mm512_cvtpd_ps(high.0)))
        }
    }
}

macro_rules! vector {
    (
        $vector:ident, $element:ty, $lanes:literal, $splat:ident, $min:ident, $max:ident, $fma:ident,
        $compare:ident, $blend:ident, $($operator:ident $method:ident $intrinsic:ident),*
    ) => {
        $(
            impl $operator for $vector {
                type Output = Self;
                with_proof! { fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) } }
            }

            impl $operator<$element> for $vector {
                type Output = Self;
                with_proof! { fn $method(self, other: $element) -> Self { Self($intrinsic(self.0, $splat(other))) } }
            }
        )*

        impl Vector<$element, $lanes> for $vector {
            #[inline(always)]
            fn lanes(&self) -> &[$element; $lanes] {
                // SAFETY: the vector has the array's layout, and a greater alignment.
                unsafe { &*(&raw const self.0).cast() }
            }

            #[inline(always)]
            fn any_below(self, other: Self) -> bool {
                self.below(other) != 0
            }

            with_proof! {
                fn min(self, other: Self) -> Self { Self($min(self.0, other.0)) }
                fn max(self, other: Self) -> Self { Self($max(self.0, other.0)) }
                fn mul_add(self, factor: Self, addend: Self) -> Self { Self($fma(self.0, factor.0, addend.0)) }
                fn below(self, other: Self) -> u32 { $compare::<_CMP_LT_OQ>(self.0, other.0).into() }
                fn if_below(self, other: Self, then: Self, otherwise: Self) -> Self {
                    Self($blend($compare::<_CMP_LT_OQ>(self.0, other.0), otherwise.0, then.0))
                }
            }
        }
    };
}

vector! {
    Wide, f64, 8, _mm512_set1_pd, _mm512_min_pd, _mm512_max_pd, _mm512_fmadd_pd, _mm512_cmp_pd_mask,
    _mm512_mask_blend_pd, Add add _mm512_add_pd, Sub sub _mm512_sub_pd, Mul mul _mm512_mul_pd,
    Div div _mm512_div_pd
}
vector! {
    Narrow, f32, 16, _mm512_set1_ps, _mm512_min_ps, _mm512_max_ps, _mm512_fmadd_ps, _mm512_cmp_ps_mask,
    _mm512_mask_blend_ps, Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps
}

impl NarrowVector for Narrow {
    with_proof! {
        fn with_bits(self, mask: u32, bits: u32) -> Self {
            let kept = _mm512_andnot_ps(_mm512_set1_ps(f32::from_bits(mask)), self.0);
            Self(_mm512_or_ps(kept, _mm512_set1_ps(f32::from_bits(bits))))
        }
        fn greatest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
    }
}

impl WideVector for Wide {
    with_proof! {
        fn abs(self) -> Self { Self(_mm512_abs_pd(self.0)) }
        fn shifted_up(self, before: Self) -> Self {
            Self(_mm512_castsi512_pd(_mm512_alignr_epi64::<7>(_mm512_castpd_si512(self.0), _mm512_castpd_si512(before.0))))
        }
        fn bits_to_exponent(self) -> Self {
            Self(_mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(self.0))))
        }
        fn exponent_to_bits(self) -> Self {
            Self(_mm512_castsi512_pd(_mm512_srli_epi64::<52>(_mm512_castpd_si512(self.0))))
        }
        fn with_bits(self, mask: u64, bits: u64) -> Self {
            let kept = _mm512_andnot_pd(_mm512_set1_pd(f64::from_bits(mask)), self.0);
            Self(_mm512_or_pd(kept, _mm512_set1_pd(f64::from_bits(bits))))
        }
    }
}
