//! Uniform and normal deviates.

use std::f64::consts::TAU;

use super::hashes::hash;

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
    pub(super) fn normals(&mut self) -> [f64; 2] {
        let radius = (-2.0 * libm::log(1.0 - self.uniform())).sqrt();
        let (sin, cos) = libm::sincos(TAU * self.uniform());
        [radius * sin, radius * cos]
    }
}
