//! The sums that filter a strip of a block's rows, for a tile of queries.

use super::block::Block;
use crate::simd::{F32s, NarrowVector, Simd, Vector};

/// `q·x` plus the bias of `x`, for every query and the `STRIP` rows from `first`.
#[inline(always)]
pub(super) fn products<S: Simd, const STRIP: usize>(
    simd: S,
    block: &Block,
    first: usize,
    offsets: &[[F32s<S>; 2]],
) -> [[F32s<S>; 2]; STRIP] {
    let dims = offsets.len();
    let mut rows = [&block.offsets[..]; STRIP];
    let mut sums = [offsets[0]; STRIP];
    for at in 0..STRIP {
        rows[at] = &block.offsets[(first + at) * dims..][..dims];
        sums[at] = [simd.splat_narrow(block.biases[first + at]); 2];
    }
    for (axis, queries) in offsets.iter().enumerate() {
        for (sum, row) in sums.iter_mut().zip(rows) {
            let x = simd.splat_narrow(row[axis]);
            *sum = [queries[0].mul_add(x, sum[0]), queries[1].mul_add(x, sum[1])];
        }
    }
    sums
}

/// Minus the manhattan or chebyshev length of `q - x`, for the same.
#[inline(always)]
pub(super) fn minus_lengths<S: Simd, const STRIP: usize, const IS_SUM: bool>(
    simd: S,
    block: &Block,
    first: usize,
    offsets: &[[F32s<S>; 2]],
) -> [[F32s<S>; 2]; STRIP] {
    const SIGN: u32 = 1 << 31;
    let dims = offsets.len();
    let (mut rows, mut lengths) =
        ([&block.offsets[..]; STRIP], [[simd.splat_narrow(0.0); 2]; STRIP]);
    for (at, row) in rows.iter_mut().enumerate() {
        *row = &block.offsets[(first + at) * dims..][..dims];
    }
    for (axis, queries) in offsets.iter().enumerate() {
        for (lengths, row) in lengths.iter_mut().zip(rows) {
            for (length, &query) in lengths.iter_mut().zip(queries) {
                let gap = (query - row[axis]).with_bits(0, SIGN);
                *length = if IS_SUM { *length + gap } else { length.min(gap) };
            }
        }
    }
    lengths
}
