//! The instruction sets that a kernel can run on, and the choice of one at run time.

use std::sync::LazyLock;

/// An instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(pub(crate) Set);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512(super::avx512::Avx512),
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
            super::avx512::Avx512::detect().map(Set::Avx512),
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
