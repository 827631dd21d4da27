//! Chooses the cheapest scheme that reaches a recall, in theory and then on the sample.

use std::f64::consts::LN_2;

use rayon::prelude::*;

use super::collisions::{CollisionModel, Curve};
use super::costs::Shape;
use super::evidence::Evidence;
use super::scheme::{MAX_PROBES, Method, Scheme};
use crate::approximate::lengths::quantile;
use crate::approximate::trials::Recall;

const HASHES: [usize; 11] = [2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32];
const PROBES: [usize; 11] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
const MOST_TABLES: usize = 64;
const MOST_WIDTHS: usize = 40;
/// The true recall should not fall further below the request...
const TOLERANCE: f64 = 0.02;
/// ...unless the sample errs by more than so many standard errors.
const CONFIDENCE: f64 = 2.5;
/// Each attempt allows this share of the misses that the one before did.
const TIGHTENING: f64 = 0.85;
const ATTEMPTS: i32 = 40;
/// What a recall of 1 first allows, since no scheme is certain.
const LEAST_MISSES: f64 = 1e-3;

/// What the user has settled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub tables: Option<usize>,
    pub hashes: Option<usize>,
    pub probes: Option<usize>,
    pub width: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// With none, multi-probe, unless another method is faster.
    pub method: Option<Method>,
    pub recall: f64,
    pub overrides: Overrides,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Tuned {
    pub scheme: Scheme,
    pub recall: Recall,
}

/// A shape, with the chances that one such table misses each length.
struct Design {
    shape: Shape,
    missed_neighbors: Vec<f64>,
    missed_others: Vec<f64>,
}

struct Tuner<'a> {
    goal: &'a Goal,
    evidence: &'a Evidence,
    method: Method,
    reach: f64,
}

/// Gives none where another method is allowed, and is cheaper or alone in reaching the recall.
pub fn tune(goal: &Goal, evidence: &Evidence) -> Option<Tuned> {
    let seeking = evidence.trials.seeking;
    let reach = match (seeking.k, quantile(&evidence.neighbors, 0.5)) {
        (Some(_), Some(median)) => libm::exp(median),
        (Some(_), None) => 0.0,
        (None, _) => seeking.metric.reach(seeking.max_distance),
    };
    let tuner = Tuner { goal, evidence, method: goal.method.unwrap_or(Method::Multiprobe), reach };
    let (designs, mut tuned) = (tuner.designs(), None::<Tuned>);
    for attempt in 1..=ATTEMPTS {
        let misses = (1.0 - goal.recall).max(LEAST_MISSES) * TIGHTENING.powi(attempt);
        let (scheme, cost) = tuner.cheapest(&designs, misses)?;
        if goal.method.is_none() && evidence.other_cost() <= cost {
            return None;
        }
        if tuned.as_ref().is_some_and(|tuned| tuned.scheme == scheme) {
            continue;
        }
        let recalls = evidence.trials.recalls_of(&scheme);
        tuned = Some(Tuned { scheme, recall: evidence.trials.reported(recalls) });
        let assured =
            |recall: Recall| recall.ratio() - (CONFIDENCE * recall.error - TOLERANCE).max(0.0);
        if recalls.all().into_iter().all(|recall| assured(recall) >= goal.recall) {
            return tuned;
        }
    }
    tuned.filter(|_| goal.method.is_some())
}

impl Tuner<'_> {
    /// Finely from a near neighbour's length to many times a far one's, and then so wide that
    /// any hashes reach the recall.
    fn widths(&self) -> Vec<f64> {
        if let Some(width) = self.goal.overrides.width {
            return vec![width];
        }
        let Evidence { neighbors, others, .. } = self.evidence;
        let [near, far] = [0.25, 0.99].map(|share| {
            quantile(neighbors, share).or(quantile(others, 0.0).map(|log| log - 2.0)).unwrap_or(0.0)
        });
        let span = far - near + 4.0 * LN_2;
        let steps = ((span / (LN_2 / 4.0)) as usize).min(MOST_WIDTHS);
        let fine = (0..=steps).map(|step| near + span * step as f64 / steps as f64);
        let coarse = (1..=8).map(|step| near + span + 1.5 * LN_2 * f64::from(step));
        fine.chain(coarse).map(libm::exp).collect()
    }

    fn designs(&self) -> Vec<Design> {
        let Overrides { tables, hashes, probes, .. } = self.goal.overrides;
        let most_probes =
            if self.method == Method::Simple { 1 } else { MAX_PROBES / tables.unwrap_or(1) };
        let probes = probes.map_or_else(
            || PROBES.into_iter().filter(|&probes| probes <= most_probes).collect(),
            |probes| vec![probes],
        );
        let (collisions, widths) = (CollisionModel::new(), self.widths());
        let designs = |hashes| {
            let (mut designs, mut curves) = (Vec::new(), Vec::new());
            for &width in &widths {
                if curves.is_empty() || self.method == Method::Entropy {
                    curves = collisions.curves(
                        self.method,
                        hashes,
                        &probes,
                        (self.reach / width).min(f64::MAX),
                    );
                }
                let design = |(&probes, curve)| self.design(Shape { hashes, probes, width }, curve);
                designs.extend(probes.iter().zip(&curves).map(design));
            }
            designs
        };
        hashes
            .map_or(HASHES.to_vec(), |hashes| vec![hashes])
            .into_par_iter()
            .flat_map_iter(designs)
            .collect()
    }

    fn design(&self, shape: Shape, curve: &Curve) -> Design {
        let log_width = libm::log(shape.width);
        let missed = |spread: &[(f64, f64)]| {
            spread.iter().map(|(log, _)| 1.0 - curve.at(log - log_width)).collect()
        };
        Design {
            shape,
            missed_neighbors: missed(&self.evidence.neighbors),
            missed_others: missed(&self.evidence.others),
        }
    }

    /// With its cost. If none misses as little as `allowed`, the one that misses least.
    fn cheapest(&self, designs: &[Design], allowed: f64) -> Option<(Scheme, f64)> {
        let Evidence { neighbors, others, center, .. } = self.evidence;
        let outcome = |design: &Design| {
            let misses = |tables: usize| -> f64 {
                let terms = neighbors.iter().zip(&design.missed_neighbors);
                terms.map(|((_, weight), missed)| weight * missed.powi(tables as i32)).sum()
            };
            let tables = self.goal.overrides.tables.unwrap_or_else(|| {
                let most = if self.method == Method::Entropy { 1 } else { MOST_TABLES };
                let fewer = Vec::from_iter(1..most.min(MAX_PROBES / design.shape.probes));
                1 + fewer.partition_point(|&tables| misses(tables) > allowed)
            });
            let met = [1, tables as i32].map(|tables| {
                // Equal rows count as one candidate.
                let terms = others
                    .iter()
                    .zip(&design.missed_others)
                    .filter(|((log, _), _)| log.is_finite());
                terms.map(|((_, rows), missed)| rows * (1.0 - missed.powi(tables))).sum()
            });
            let cost = self.evidence.hashing_cost(self.method, design.shape, tables, met);
            (misses(tables).max(allowed), cost, design.shape, tables)
        };
        let best = designs
            .iter()
            .map(outcome)
            .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let (_, cost, Shape { hashes, probes, width }, tables) = best?;
        let (method, reach, center, seed) =
            (self.method, self.reach, center.clone(), self.goal.seed);
        Some((Scheme { method, tables, hashes, probes, width, reach, center, seed }, cost))
    }
}
