//! Hashes that are the same on every machine.

use crate::simd::{InstructionSet, dispatch};

/// Scrambles `value` under `key`, with the SplitMix64 finaliser.
#[inline]
pub fn hash(key: u64, value: u64) -> u64 {
    let mut x = key.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The same on every machine, which DataFusion's hashes do not promise.
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let rest = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    words.iter().fold(hash(0, rest), |state, &word| hash(state, u64::from_le_bytes(word)))
}

/// Equal for equal rows, whatever the signs of their zeros.
#[inline(always)]
pub fn hash_row<T: Copy + Into<f64>>(row: &[T]) -> u64 {
    let mut sum = 0u64;
    for (axis, &x) in row.iter().enumerate() {
        sum = sum.wrapping_add(hash((x.into() + 0.0).to_bits(), axis as u64));
    }
    sum
}

/// The [`hash_row`] of each, many values at a time.
pub fn hash_rows<T: Copy + Into<f64>>(values: &[T], dims: usize) -> Vec<u64> {
    let mut hashes = vec![0; values.len() / dims];
    dispatch!(InstructionSet::best(), _simd => {
        for (hash, row) in hashes.iter_mut().zip(values.chunks_exact(dims)) {
            *hash = hash_row(row);
        }
    });
    hashes
}
