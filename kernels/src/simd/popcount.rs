//! Counts the bits that sixteen vectors share with each of some others.
#![allow(unsafe_code)]

use super::{InstructionSet, dispatch};

/// `lanes` has each word of the sixteen, and `rows` has the others one after another.
pub(crate) fn shared_bits(
    instructions: InstructionSet,
    lanes: &[[u64; 16]],
    rows: &[u64],
    out: &mut [[f32; 16]],
) {
    #[cfg(target_arch = "x86_64")]
    if matches!(instructions.0, super::Set::Avx512(_))
        && is_x86_feature_detected!("avx512vpopcntdq")
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512vpopcntdq")]
        fn in_one_instruction(lanes: &[[u64; 16]], rows: &[u64], out: &mut [[f32; 16]]) {
            count(lanes, rows, out);
        }
        // SAFETY: the instruction set stands for the first two features, and the third has been detected.
        return unsafe { in_one_instruction(lanes, rows, out) };
    }
    dispatch!(instructions, _simd => count(lanes, rows, out))
}

/// The compiler counts by `vpopcntq`, by AVX2's table lookups, or by NEON's `cnt`.
#[inline(always)]
fn count(lanes: &[[u64; 16]], rows: &[u64], out: &mut [[f32; 16]]) {
    for (row, out) in rows.chunks_exact(lanes.len()).zip(out) {
        let mut sums = [0u64; 16];
        for (lanes, word) in lanes.iter().zip(row) {
            // Keeps the compiler from filling its vectors across words, and not across lanes.
            std::hint::black_box(());
            for (sum, lane) in sums.iter_mut().zip(lanes) {
                *sum = sum.wrapping_add((lane & word).count_ones().into());
            }
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = sum as i32 as f32;
        }
    }
}
