//! How large the parts are to be, and the chance that varies them.

use crate::random::Draws;

/// Below this many rows, a shortfall is rounding.
const ROUNDING: f64 = 1e-6;

/// By so many blocks a part may be ahead of its share, or behind it, before the end.
const LEEWAY: f64 = 4.0;

/// Unless that would leave none.
pub(super) fn narrow(parts: &mut Vec<usize>, stays: impl Fn(usize) -> bool) {
    if parts.iter().any(|&part| stays(part)) {
        parts.retain(|&part| stays(part));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shares {
    /// Each part's size over the mean. Empty for equal parts.
    scales: Vec<f64>,
    /// Of all the parts, once every block is placed.
    rows: u64,
    pub(super) seed: Option<u64>,
}

impl Shares {
    /// `shares` are positive, or none for equal parts.
    pub fn new(shares: &[f64], rows: u64, seed: Option<u64>) -> Self {
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        let differ = shares.iter().any(|&share| share != shares[0]);
        Self {
            scales: shares.iter().filter(|_| differ).map(|share| share / mean).collect(),
            rows,
            seed,
        }
    }

    pub(super) fn are_equal(&self) -> bool {
        self.scales.is_empty()
    }

    pub(super) fn scale(&self, part: usize) -> f64 {
        self.scales.get(part).copied().unwrap_or(1.0)
    }

    /// What a part holds beyond its share of `all` rows, plus an amount that is the same for all parts.
    pub(super) fn level(&self, part: usize, held: u64, all: u64) -> f64 {
        self.scales.get(part).map_or(held as f64, |scale| {
            held as f64 - scale * all as f64 / self.scales.len() as f64
        })
    }

    /// Narrows the `eligible` parts to those that hold less than their share of the rows so far, and
    /// further to any that lack a whole row. It leaves at least one.
    pub(super) fn keep_wanting(
        &self,
        eligible: &mut Vec<usize>,
        held: impl Fn(usize) -> u64,
        mean: f64,
    ) {
        for least in [ROUNDING, 1.0 - ROUNDING] {
            narrow(eligible, |part| self.scale(part) * mean - held(part) as f64 >= least);
        }
    }

    /// As [`keep_wanting`](Self::keep_wanting), but only the final sizes are strict: a small part that had to take
    /// every tenth block could not choose its bins.
    pub(super) fn keep_near(&self, eligible: &mut Vec<usize>, sizes: &[u64], all: u64, block: u64) {
        let (leeway, excess) =
            (LEEWAY * block as f64, |part: usize, all| self.level(part, sizes[part], all));
        narrow(eligible, |part| excess(part, self.rows) < -ROUNDING);
        narrow(eligible, |part| excess(part, all) < leeway);
        narrow(eligible, |part| excess(part, all) < -leeway);
    }

    /// From 0 to 1, for a block and a part.
    pub(super) fn draw(&self, block: u64, part: usize) -> f64 {
        self.seed.map_or(0.0, |seed| Draws::new(seed, block, part as u64).uniform())
    }
}
