//! What the samples say of a join: how far its neighbours and its other rows lie.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::survey::Sampled;
use super::trials::Trials;
use crate::index::codes::center_of;
use crate::metric::{normalize, squared_distance};
use crate::random::{Draws, hash};

/// Where nothing tells how far neighbours lie, they are taken to be as far as this share of the rows.
const GUESSED_SHARE: f64 = 0.01;
/// One query in so many is measured against the sample of the base.
const QUERY_STRIDE: usize = 4;
/// Lengths are binned in steps of 3%.
const BINS_PER_LOG: f64 = 32.0;
const FOR_MADE_UP_PAIRS: u64 = 3;

/// Logarithms of lengths, rising, each with a weight. A length of 0 is minus infinity.
pub(super) type Spread = Vec<(f64, f64)>;

pub struct Evidence {
    pub(super) trials: Trials,
    pub(super) center: Vec<f64>,
    /// Those that are the hardest to find. The weights sum to 1, and each query's to as much.
    pub(super) neighbors: Spread,
    /// The weights are rows for each query.
    pub(super) others: Spread,
    pub(super) pairs_per_query: f64,
    pub(super) base_rows: f64,
    pub(super) query_rows: f64,
}

impl Evidence {
    /// `queries` and `base` are samples, and neither is empty.
    pub fn new(mut trials: Trials, queries: &[Sampled], base: &[Sampled], base_rows: u64) -> Self {
        let center = center_of(queries.iter().map(|query| &query.point[..]));
        let others = others(queries, base, base_rows);
        trials.make_up_pairs(
            queries,
            || guessed_length(queries, base),
            |number, query, length| {
                let mut direction = Draws::new(0, FOR_MADE_UP_PAIRS, hash(query.key, number))
                    .normal_vector(center.len());
                normalize(&mut direction);
                query.point.iter().zip(direction).map(|(x, step)| x + step * length).collect()
            },
        );
        let hardest = if trials.made_up.is_empty() { &trials.real } else { &trials.made_up };
        let neighbors = spread(hardest.iter().flat_map(|trial| {
            let squares = trial.squares(center.len());
            let weight = 1.0 / (squares.len() * hardest.len()) as f64;
            squares.map(move |square| (square, weight))
        }));
        Self {
            center,
            neighbors,
            others,
            pairs_per_query: trials.pairs_per_query(),
            base_rows: base_rows as f64,
            query_rows: trials.query_rows as f64,
            trials,
        }
    }
}

pub(super) fn guessed_length(queries: &[Sampled], base: &[Sampled]) -> f64 {
    quantile(&others(queries, base, 1), GUESSED_SHARE).map_or(0.0, libm::exp)
}

fn others(queries: &[Sampled], base: &[Sampled], base_rows: u64) -> Spread {
    let squares = |query: &Sampled| {
        let others = base.iter().filter(|row| row.group == query.group && row.key != query.key);
        others.map(|row| squared_distance(&query.point, &row.point)).collect::<Vec<_>>()
    };
    let squares: Vec<_> = queries.par_iter().step_by(QUERY_STRIDE).map(squares).collect();
    let weight = base_rows as f64 / (base.len() * squares.len()) as f64;
    spread(squares.into_iter().flatten().map(|square| (square, weight)))
}

fn spread(weighted_squares: impl Iterator<Item = (f64, f64)>) -> Spread {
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
