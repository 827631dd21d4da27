//! What the samples say of a join: how far its neighbours and its other rows lie.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::{Hasher, Nearby, Sampled, Scheme, Seeking, center_of};
use crate::points::squared_distance;
use crate::random::Draws;
use crate::{InstructionSet, Points, Stored, normalize};

/// With fewer queries that have a neighbour, pairs at `max_distance` are made up for the others.
const LEAST_MATCHED: usize = 128;
const FOR_MADE_UP_PAIRS: u64 = 3;
/// One query in so many is measured against the sample of the base.
const QUERY_STRIDE: usize = 4;
/// Lengths are binned in steps of 3%.
const BINS_PER_LOG: f64 = 32.0;

/// Logarithms of lengths, rising, each with a weight. A length of 0 is minus infinity.
pub(super) type Spread = Vec<(f64, f64)>;

/// A query, and some of its true neighbours.
struct Trial {
    /// The query comes first.
    points: Vec<f64>,
    /// How many pairs each neighbour stands for.
    weight: f64,
}

pub struct Evidence {
    pub(super) seeking: Seeking,
    pub(super) center: Vec<f64>,
    trials: Vec<Trial>,
    /// The weights sum to 1.
    pub(super) neighbors: Spread,
    /// The weights are rows for each query.
    pub(super) others: Spread,
    pub(super) pairs_per_query: f64,
    pub(super) base_rows: f64,
    pub(super) query_rows: f64,
}

/// How much of the sample's true pairs a scheme finds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recall {
    pub found: f64,
    pub pairs: f64,
    /// The standard error of their ratio.
    pub(super) error: f64,
}

impl Recall {
    pub fn ratio(self) -> f64 {
        if self.pairs > 0.0 { self.found / self.pairs } else { 1.0 }
    }
}

impl Evidence {
    /// `queries` have `nearby`, and `base` is a sample too; neither is empty.
    pub fn new(
        seeking: Seeking,
        (queries, nearby): (&[Sampled], Vec<Nearby>),
        base: &[Sampled],
        [query_rows, base_rows]: [u64; 2],
    ) -> Self {
        let center = center_of(queries.iter().map(|query| &query.point[..]));
        let (dims, mut trials, mut pairs) = (center.len(), Vec::new(), 0.0);
        let matched = nearby.iter().filter(|nearby| !nearby.kept.is_empty()).count();
        let mut lacking = if seeking.max_distance.is_finite() {
            LEAST_MATCHED.saturating_sub(matched)
        } else {
            0
        };
        for (query, Nearby { kept, count }) in queries.iter().zip(nearby) {
            let (mut points, mut weight) = (query.point.clone(), 1.0 / seeking.share(dims));
            if !kept.is_empty() {
                weight = weight.max(count as f64 / kept.len() as f64);
                pairs += weight * kept.len() as f64;
                points.extend(kept.into_iter().flat_map(|neighbor| neighbor.point));
            } else if lacking > 0 {
                lacking -= 1;
                points.extend(point_at(query, seeking.metric.reach(seeking.max_distance)));
            }
            trials.push(Trial { points, weight });
        }
        let neighbors = trials.iter().flat_map(|trial| {
            let (query, neighbors) = trial.points.split_at(dims);
            neighbors.chunks(dims).map(|point| (squared_distance(query, point), trial.weight))
        });
        let mut neighbors = spread(neighbors);
        let total: f64 = neighbors.iter().map(|&(_, weight)| weight).sum();
        neighbors.iter_mut().for_each(|(_, weight)| *weight /= total);
        Self {
            seeking,
            center,
            trials,
            neighbors,
            others: others(queries, base, base_rows),
            pairs_per_query: pairs / queries.len() as f64,
            base_rows: base_rows as f64,
            query_rows: query_rows as f64,
        }
    }

    pub(super) fn recall_of(&self, scheme: &Scheme) -> Recall {
        let hasher = Hasher::new(scheme, InstructionSet::best());
        let outcome = |trial: &Trial| {
            let rows = Stored::Wide(Points::new(&trial.points, self.center.len()));
            let (mut probed, mut found) = (HashSet::new(), 0);
            hasher.probes(
                rows.slice(0..1),
                |_| 0,
                |_, buckets| probed.extend(buckets.iter().map(|bucket| bucket.key)),
            );
            hasher.homes(
                rows.slice(1..rows.len()),
                |_| 0,
                |_, buckets| {
                    found += usize::from(buckets.iter().any(|bucket| probed.contains(&bucket.key)));
                },
            );
            [found, rows.len() - 1].map(|pairs| pairs as f64 * trial.weight)
        };
        let outcomes: Vec<_> = self.trials.par_iter().map(outcome).collect();
        let [found, pairs] = [0, 1].map(|at| outcomes.iter().map(|outcome| outcome[at]).sum());
        let recall = Recall { found, pairs, error: 0.0 };
        // One query's pairs rise and fall together.
        let squares =
            outcomes.iter().map(|[found, pairs]| (found - recall.ratio() * pairs).powi(2));
        Recall { error: squares.sum::<f64>().sqrt() / pairs.max(1.0), ..recall }
    }
}

fn point_at(query: &Sampled, length: f64) -> impl Iterator<Item = f64> {
    let mut direction =
        Draws::new(0, FOR_MADE_UP_PAIRS, query.key).normal_vector(query.point.len());
    normalize(&mut direction);
    query
        .point
        .iter()
        .zip(direction)
        .map(move |(x, step)| x + step * length.min(crate::MAX_MAGNITUDE))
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
