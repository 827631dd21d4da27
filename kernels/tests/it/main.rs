//! The kernels against brute force, on data chosen to provoke ties and rounding.

mod approximate;
mod balance;
mod centroid;
mod clustering;
mod density;
mod families;
mod federation;
mod index;
mod overlap;
mod partition;
mod plain;
mod samples;
mod sparse;
mod wide;

use pknn_kernels::Metric;
use proptest::test_runner::{Config, RngSeed};

use crate::families::Family;

const GEOMETRIC: &[Metric] = Metric::ALL.split_at(plain::GEOMETRIC).0;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

fn name(metric: Metric) -> &'static str {
    plain::METRICS[metric as usize]
}

/// Up to `rows` rows that `metric` can use, as f32 would hold them if `narrow`.
fn usable_rows(
    family: Family,
    metric: Metric,
    shape: [usize; 2],
    narrow: bool,
    seed: u64,
) -> Vec<Vec<f64>> {
    let (values, dims) = family.generate_for(name(metric), shape[0], shape[1], seed);
    let rounded = |&x: &f64| if narrow { f64::from(x as f32) } else { x };
    let rows = values.chunks(dims).map(|row| row.iter().map(rounded).collect::<Vec<_>>());
    rows.filter(|row| plain::is_usable(name(metric), row)).collect()
}

fn embedded(metric: Metric, rows: &[Vec<f64>]) -> Vec<Vec<f64>> {
    rows.iter().map(|row| metric.embed(row).unwrap()).collect()
}
