//! Randomness as hashes, so that a draw depends on its row and on nothing that ran before.

use std::f64::consts::TAU;

use crate::InstructionSet;
use crate::simd::dispatch;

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

/// The draws that belong to one thing, such as a row.
pub struct Draws {
    key: u64,
    drawn: u64,
}

impl Draws {
    pub fn new(seed: u64, purpose: u64, number: u64) -> Self {
        Self { key: hash(hash(hash(0, seed), purpose), number), drawn: 0 }
    }

    /// In `[0, 1)`.
    pub fn uniform(&mut self) -> f64 {
        self.drawn += 1;
        (hash(self.key, self.drawn) >> 11) as f64 / (1u64 << 53) as f64
    }

    pub(crate) fn normal_vector(&mut self, dims: usize) -> Vec<f64> {
        std::iter::repeat_with(|| self.normals()).flatten().take(dims).collect()
    }

    /// Two independent standard normals, by Box and Muller.
    fn normals(&mut self) -> [f64; 2] {
        let radius = (-2.0 * libm::log(1.0 - self.uniform())).sqrt();
        let (sin, cos) = libm::sincos(TAU * self.uniform());
        [radius * sin, radius * cos]
    }
}

/// The side of the cube that holds the clusters' centres and the noise.
const SIDE: f64 = 1000.0;
const LEAST_DEVIATION: f64 = 0.5;
const GREATEST_DEVIATION: f64 = 10.0;

const FOR_ROWS: u64 = 0;
const FOR_CENTERS: u64 = 1;
const FOR_DEVIATIONS: u64 = 2;

/// Gaussian clusters at uniform positions, the i-th with a share of 1/i, over uniform noise.
#[derive(Debug)]
pub struct ZipfClusters {
    seed: u64,
    noise: f64,
    /// The running total of the clusters' shares.
    cumulative: Vec<f64>,
    deviations: Vec<f64>,
}

impl ZipfClusters {
    pub fn new(clusters: usize, noise: f64, seed: u64) -> Self {
        let mut total = 0.0;
        let cumulative = (1..=clusters).map(|rank| {
            total += 1.0 / rank as f64;
            total
        });
        let deviations = (0..clusters as u64).map(|cluster| {
            let position = Draws::new(seed, FOR_DEVIATIONS, cluster).uniform();
            LEAST_DEVIATION * libm::pow(GREATEST_DEVIATION / LEAST_DEVIATION, position)
        });
        Self { seed, noise, cumulative: cumulative.collect(), deviations: deviations.collect() }
    }

    /// Writes the coordinates of row `id`.
    pub fn fill(&self, id: u64, row: &mut [f64]) {
        let mut draws = Draws::new(self.seed, FOR_ROWS, id);
        let is_noise = draws.uniform() < self.noise;
        let Some((total, shares)) = self.cumulative.split_last().filter(|_| !is_noise) else {
            row.fill_with(|| SIDE * draws.uniform());
            return;
        };
        let pick = total * draws.uniform();
        let cluster = shares.partition_point(|&share| share <= pick);
        let mut center = Draws::new(self.seed, FOR_CENTERS, cluster as u64);
        for pair in row.chunks_mut(2) {
            for (x, normal) in pair.iter_mut().zip(draws.normals()) {
                *x = SIDE * center.uniform() + self.deviations[cluster] * normal;
            }
        }
    }
}
