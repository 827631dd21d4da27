//! The kernels against brute force, on data chosen to provoke ties and rounding.

mod families;
mod pivots;
mod tree;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Written apart from the kernels' own, as an oracle must be.
fn plain_distance(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    for axis in 0..a.len() {
        sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    }
    f64::sqrt(sum)
}
