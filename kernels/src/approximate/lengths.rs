//! How far apart the sampled rows lie.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::survey::Sampled;
use crate::metric::squared_distance;

/// Where nothing tells how far neighbours lie, they are taken to be as far as this share of the rows.
const GUESSED_SHARE: f64 = 0.01;
/// One query in so many is measured against the sample of the base.
const QUERY_STRIDE: usize = 4;
/// Lengths are binned in steps of 3%.
const BINS_PER_LOG: f64 = 32.0;

/// Logarithms of lengths, rising, each with a weight. A length of 0 is minus infinity.
pub(super) type Spread = Vec<(f64, f64)>;

pub(super) fn guessed_length(queries: &[Sampled], base: &[Sampled]) -> f64 {
    quantile(&others(queries, base, 1), GUESSED_SHARE).map_or(0.0, libm::exp)
}

pub(super) fn others(queries: &[Sampled], base: &[Sampled], base_rows: u64) -> Spread {
    let squares = |query: &Sampled| {
        let others = base.iter().filter(|row| row.group == query.group && row.key != query.key);
        others.map(|row| squared_distance(&query.point, &row.point)).collect::<Vec<_>>()
    };
    let squares: Vec<_> = queries.par_iter().step_by(QUERY_STRIDE).map(squares).collect();
    let weight = base_rows as f64 / (base.len() * squares.len()) as f64;
    spread(squares.into_iter().flatten().map(|square| (square, weight)))
}

pub(super) fn spread(weighted_squares: impl Iterator<Item = (f64, f64)>) -> Spread {
    let mut bins = BTreeMap::new();
    for (square, weight) in weighted_squares {
        *bins.entry((libm::log(square) / 2.0 * BINS_PER_LOG).round() as i32).or_default() += weight;
    }
    let log = |bin| if bin == i32::MIN { f64::NEG_INFINITY } else { f64::from(bin) / BINS_PER_LOG };
    bins.into_iter().map(|(bin, weight)| (log(bin), weight)).collect()
}

/// The logarithm of the positive length below which lies `share` of the weight of such lengths.
pub(super) fn quantile(spread: &[(f64, f64)], share: f64) -> Option<f64> {
    let positive = || spread.iter().filter(|(log, _)| log.is_finite());
    let mut left = share * positive().map(|(_, weight)| weight).sum::<f64>();
    let found = positive().find(|(_, weight)| {
        left -= weight;
        left <= 0.0
    });
    found.or(positive().next_back()).map(|&(log, _)| log)
}
