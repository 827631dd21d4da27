//! Vectors, on AVX-512, AVX2, NEON or portable code.

#[cfg(target_arch = "x86_64")]
mod avx512;
pub(crate) mod bytes;
mod instructions;
mod library;
mod popcount;
mod prefetch;
mod vector;

pub use instructions::InstructionSet;
pub(crate) use instructions::{Set, dispatch};
pub(crate) use popcount::shared_bits;
pub(crate) use prefetch::prefetch;
pub(crate) use vector::{F32s, F64s, GROUP, NarrowVector, Simd, Vector, WideVector, set_bits};
