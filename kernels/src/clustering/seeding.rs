//! The start of a fit: k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, 2012) draws
//! candidates, and greedy k-means++ (Arthur and Vassilvitskii, 2007) chooses among them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::lloyd::move_centers;
use super::nearest::{Nearest, square};
use super::pass::Work;
use super::sums::{Pick, Rank};
use super::tile::{Group, Tile, value};
use super::{Chunk, Sums, Task};
use crate::points::squared_distance;
use crate::random::{Draws, hash, hash_row};
use crate::simd::{GROUP, Simd, Vector, dispatch};
use crate::{InstructionSet, Metric, Points};

const ROUNDS: usize = 5;
/// Rows drawn in a round, for each centre.
const OVERSAMPLING: usize = 2;
const TRIES: u64 = 5;
/// A try takes time in the square of k, and matters less the more centres there are.
const MAX_K_FOR_TRIES: usize = 500;
const POLISHING_PASSES: usize = 10;
/// The rounding of a mean leaves equal rows up to this share of their squared length from it.
const MEAN_ROUNDING: f64 = 1e-24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seeding {
    k: usize,
    seed: u64,
    rounds: usize,
    is_drawing: bool,
    candidates: Candidates,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Candidates {
    pub values: Vec<f64>,
    /// Hints name the nearest of this many, so only the others need a search.
    pub known: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Draw {
    /// By priority sampling, which needs no earlier pass to sum the squares.
    Random {
        count: usize,
        seed: u64,
    },
    Farthest {
        count: usize,
    },
}

impl Seeding {
    pub fn new(k: usize, seed: u64) -> Self {
        Self { k, seed, rounds: 0, is_drawing: true, candidates: Candidates::default() }
    }

    fn takes_every_row(&self, task: &Task) -> bool {
        task.rows <= (ROUNDS * OVERSAMPLING * self.k) as u64
    }

    pub fn work(&self, task: &Task) -> Work {
        let count = match self.rounds {
            _ if !self.is_drawing => return Work::Weigh(self.candidates.clone()),
            0 if self.takes_every_row(task) => task.rows as usize,
            0 => 1,
            _ => OVERSAMPLING * self.k,
        };
        let seed = hash(self.seed, self.rounds as u64);
        Work::Draw(self.candidates.clone(), Draw::Random { count, seed })
    }

    /// In the end, returns k centres, or one for each distinct row.
    pub fn absorb(&mut self, task: &Task, sums: Sums) -> Option<Vec<f64>> {
        if !self.is_drawing {
            return Some(self.choose(task, &sums.into_totals()));
        }
        let (picks, candidates) = (sums.into_picks(), self.candidates.values.len() / task.dims);
        if self.takes_every_row(task) {
            self.candidates.values = picks.iter().flat_map(|pick| &pick.row).copied().collect();
            return Some(self.choose(task, &vec![1.0; picks.len()]));
        }
        let drawn = distinct(picks);
        self.candidates.known = candidates;
        self.candidates.values.extend(drawn.iter().flatten());
        self.rounds += 1;
        let has_enough = self.rounds > ROUNDS && candidates + drawn.len() >= self.k;
        self.is_drawing = !has_enough && !drawn.is_empty();
        None
    }

    fn choose(&self, task: &Task, weights: &[f64]) -> Vec<f64> {
        let points = Points::new(&self.candidates.values, task.dims);
        let tile = Tile::of(points);
        let mut padded = vec![Group::default(); tile.groups];
        (0..).zip(weights).for_each(|(at, &weight)| padded[at / GROUP].0[at % GROUP] = weight);
        let tries = (0..if self.k > MAX_K_FOR_TRIES { 1 } else { TRIES }).map(|attempt| {
            let mut draws = Draws::new(self.seed, u64::MAX, attempt);
            let mut centers = dispatch!(task.instructions, simd => {
                spread_out(simd, points, &tile, &padded, self.k, &mut draws)
            });
            (polish(task, points, weights, &mut centers), centers)
        });
        tries.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, centers)| centers).unwrap_or_default()
    }
}

pub(super) fn distinct(picks: Vec<Pick>) -> Vec<Vec<f64>> {
    let mut seen = HashSet::new();
    picks.into_iter().map(|pick| pick.row).filter(|row| seen.insert(hash_row(row))).collect()
}

/// Greedy k-means++: each centre is the best of a few that are drawn by weight and square.
#[inline(always)]
fn spread_out<S: Simd>(
    simd: S,
    points: Points,
    tile: &Tile,
    weights: &[Group],
    k: usize,
    draws: &mut Draws,
) -> Vec<f64> {
    // Each candidate's weight times its square to the nearest centre so far.
    let mut costs = weights.to_vec();
    let (mut tried, mut best) = (costs.clone(), costs.clone());
    let (mut centers, mut running) = (Vec::new(), vec![0.0; points.len()]);
    for found in 0..k {
        let mut total = 0.0;
        for (at, running) in running.iter_mut().enumerate() {
            total += value(&costs, at);
            *running = total;
        }
        if total == 0.0 {
            break;
        }
        let mut winner = None;
        for _ in 0..if found == 0 { 1 } else { 2 + libm::log(k as f64) as usize } {
            let target = draws.uniform() * total;
            let trial = running.partition_point(|&sum| sum <= target).min(points.len() - 1);
            tile.squares(simd, points.row(trial), &mut tried);
            let mut sum = simd.splat(0.0);
            for ((tried, weight), cost) in tried.iter_mut().zip(weights).zip(&costs) {
                let own = tried.load(simd) * weight.load(simd);
                let least = if found == 0 { own } else { own.min(cost.load(simd)) };
                (*tried, sum) = (Group::of::<S>(least), sum + least);
            }
            let sum = Group::of::<S>(sum).total();
            if winner.is_none_or(|(_, least)| sum < least) {
                winner = Some((trial, sum));
                std::mem::swap(&mut tried, &mut best);
            }
        }
        centers.extend(winner.iter().flat_map(|&(row, _)| points.row(row)));
        std::mem::swap(&mut costs, &mut best);
    }
    centers
}

/// Lloyd's passes over the weighted candidates. Returns their cost.
fn polish(task: &Task, points: Points, weights: &[f64], centers: &mut [f64]) -> f64 {
    let (dims, metric, mut cost) = (task.dims, task.settings.metric, 0.0);
    let (mut labels, mut sums) = (Vec::new(), vec![0.0; centers.len() / dims * (dims + 1)]);
    for _ in 0..POLISHING_PASSES {
        let nearest = Nearest::new(Points::new(centers, dims), metric, 0, task.instructions);
        let squares = nearest.assign(points, &mut labels);
        cost = squares.iter().zip(weights).map(|(square, weight)| square * weight).sum();
        sums.fill(0.0);
        let (totals, sizes) = sums.split_at_mut(centers.len());
        for ((point, &label), weight) in points.rows().zip(&labels).zip(weights) {
            sizes[label as usize] += weight;
            let totals = &mut totals[label as usize * dims..];
            totals.iter_mut().zip(point).for_each(|(total, x)| *total += weight * x);
        }
        if move_centers(centers, totals, sizes, metric) == 0.0 {
            break;
        }
    }
    cost
}

/// Finds rows' nearest candidates.
pub(super) struct Search<'a> {
    candidates: Points<'a>,
    known: usize,
    metric: Metric,
    instructions: InstructionSet,
    among_all: Option<Nearest>,
    among_new: Option<Nearest>,
}

impl Candidates {
    pub fn search(
        &self,
        dims: usize,
        metric: Metric,
        rows: usize,
        instructions: InstructionSet,
    ) -> Search<'_> {
        let (candidates, known) = (Points::new(&self.values, dims), self.known);
        let from = |first: usize| {
            let centers = candidates.slice(first..candidates.len());
            (!centers.is_empty()).then(|| Nearest::new(centers, metric, rows, instructions))
        };
        let among_new = if known > 0 { from(known) } else { None };
        Search { candidates, known, metric, instructions, among_all: from(0), among_new }
    }
}

impl Search<'_> {
    /// Leaves each row's candidate in its hint. Without candidates, all rows are equally far.
    pub fn squares(&self, chunk: &mut Chunk) -> Vec<f64> {
        let (points, hints) = (chunk.points, &mut *chunk.hints);
        if self.known == 0 || hints.len() != points.len() {
            hints.clear();
            let among_all = self.among_all.as_ref();
            return among_all
                .map_or_else(|| vec![1.0; points.len()], |all| all.assign(points, hints));
        }
        if let Some(among_new) = &self.among_new {
            let mut rivals = Vec::new();
            among_new.assign(points, &mut rivals);
            for ((point, hint), rival) in points.rows().zip(hints.iter_mut()).zip(rivals) {
                let distance =
                    |at: u32| self.metric.distance(point, self.candidates.row(at as usize));
                let rival = rival + self.known as u32;
                if distance(rival) < distance(*hint) {
                    *hint = rival;
                }
            }
        }
        let mut squares = Vec::with_capacity(points.len());
        dispatch!(self.instructions, simd => for (point, &hint) in points.rows().zip(hints.iter()) {
            squares.push(square(simd, point, self.candidates.row(hint as usize)));
        });
        squares
    }

    /// How many rows are nearest to each candidate.
    pub fn weigh(&self, mut chunk: Chunk) -> Vec<f64> {
        self.squares(&mut chunk);
        let mut weights = vec![0.0; self.candidates.len()];
        chunk.hints.drain(..).for_each(|candidate| weights[candidate as usize] += 1.0);
        weights
    }
}

impl Draw {
    pub fn pick(&self, squares: &[f64], chunk: &Chunk) -> Sums {
        let (Self::Random { count, .. } | Self::Farthest { count }) = *self;
        let origin = vec![0.0; chunk.points.dims()];
        let ranks = squares.iter().zip(chunk.keys).enumerate().map(|(row, (&square, &key))| {
            let priority = match *self {
                Self::Random { seed, .. } => square / ((hash(seed, key) >> 11) + 1) as f64,
                Self::Farthest { .. } => {
                    square - MEAN_ROUNDING * squared_distance(chunk.points.row(row), &origin)
                }
            };
            (Rank { priority, key }, row)
        });
        let mut ranks: Vec<_> = ranks.filter(|(rank, _)| rank.priority > 0.0).collect();
        if ranks.len() > count {
            ranks.select_nth_unstable_by(count, |a, b| a.0.order(&b.0));
            ranks.truncate(count);
        }
        ranks.sort_unstable_by(|a, b| a.0.order(&b.0));
        let pick = |(rank, row)| Pick { rank, row: chunk.points.row(row).to_vec() };
        Sums::Picks { count, picks: ranks.into_iter().map(pick).collect() }
    }
}
