//! Rows of bits. They are kept as *words*: whole numbers that f32 holds exactly, so that such a row
//! is stored, hashed and compared as any other.

use super::distance::Metric;

pub(crate) const WORD_BITS: usize = 24;

/// How many words so many bits take.
pub const fn words_for(bits: usize) -> usize {
    bits.div_ceil(WORD_BITS)
}

pub fn words(bytes: &[u8]) -> impl Iterator<Item = f32> {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
    bytes.chunks(WORD_BITS / 8).map(move |bytes| word(bytes) as f32)
}

impl Metric {
    /// Between rows that have so many bits in common, and so many that either has.
    #[inline(always)]
    pub fn of_bits(self, shared: u32, either: u32) -> f64 {
        match self {
            // Rounded once, so that seven shared of ten are within 0.3.
            Self::Jaccard if either > 0 => f64::from(either - shared) / f64::from(either),
            _ => f64::from(either - shared),
        }
    }
}

pub(super) fn distance(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let (mut shared, mut either) = (0, 0);
    for (&a, &b) in a.iter().zip(b) {
        shared += (a as u32 & b as u32).count_ones();
        either += (a as u32 | b as u32).count_ones();
    }
    metric.of_bits(shared, either)
}
