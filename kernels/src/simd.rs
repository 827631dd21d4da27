//! The instruction sets that a kernel can run on, and the vector shape that they share.

use fearless_simd::{Level, Simd, f64x8, prelude::*};

use crate::Points;

/// Queries that search together, one in each SIMD lane.
pub(crate) const GROUP: usize = 8;

/// An instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(pub(crate) Level);

impl InstructionSet {
    /// The widest one.
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// All of them, so that tests can compare their results.
    pub fn all() -> Vec<Self> {
        let mut levels = vec![Level::fallback()];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            let best = Level::new();
            levels.extend(best.as_sse2().map(Level::Sse2));
            levels.extend(best.as_sse4_2().map(Level::Sse4_2));
            levels.extend(best.as_avx2().map(Level::Avx2));
            levels.extend(best.as_avx512().map(Level::Avx512));
        }
        #[cfg(target_arch = "aarch64")]
        levels.extend(Level::new().as_neon().map(Level::Neon));
        levels.into_iter().map(Self).collect()
    }
}

/// Transposes the group that starts at row `first` into one vector for each axis.
///
/// Lanes past the last row repeat it, so they visit nothing new.
#[inline(always)]
pub(crate) fn load_group<S: Simd>(simd: S, points: Points, first: usize, axes: &mut [f64x8<S>]) {
    let last = points.len() - 1;
    let mut starts = [0; GROUP];
    for (lane, start) in starts.iter_mut().enumerate() {
        *start = (first + lane).min(last) * points.dims();
    }
    for (axis, vector) in axes.iter_mut().enumerate() {
        let mut values = [0.0; GROUP];
        for (value, start) in values.iter_mut().zip(starts) {
            *value = points.values()[start + axis];
        }
        *vector = f64x8::load_array(simd, values);
    }
}
