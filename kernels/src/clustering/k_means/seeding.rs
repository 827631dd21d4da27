//! The start of a fit: k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, 2012) draws
//! candidates, and greedy k-means++ (Arthur and Vassilvitskii, 2007) chooses among them.

use serde::{Deserialize, Serialize};

use super::candidates::{Candidates, Draw, distinct};
use super::means::{add_up, move_centers};
use super::work::KMeansWork;
use crate::clustering::arithmetic::tile::{Group, Tile, value};
use crate::clustering::nearest::{Finder, RowCodes};
use crate::clustering::protocol::{Sums, Task};
use crate::clustering::sparse::{SparseCenters, Squares};
use crate::points::{Matrix, Vectors};
use crate::random::{Draws, hash};
use crate::simd::{GROUP, InstructionSet, Simd, Vector, dispatch};

const ROUNDS: usize = 5;
/// Rows drawn in a round, for each centre.
const OVERSAMPLING: usize = 2;
const TRIES: u64 = 5;
/// A try takes time in the square of k, and matters less the more centres there are.
const MAX_K_FOR_TRIES: usize = 500;
const POLISHING_PASSES: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Seeding {
    k: usize,
    seed: u64,
    rounds: usize,
    is_drawing: bool,
    candidates: Candidates,
}

impl Seeding {
    pub fn new(task: &Task, k: usize, seed: u64) -> Self {
        let candidates = Candidates { rows: task.no_rows(), known: 0 };
        Self { k, seed, rounds: 0, is_drawing: true, candidates }
    }

    fn takes_every_row(&self, task: &Task) -> bool {
        task.rows <= (ROUNDS * OVERSAMPLING * self.k) as u64
    }

    pub fn work(&self, task: &Task) -> KMeansWork {
        let count = match self.rounds {
            _ if !self.is_drawing => return KMeansWork::Weigh(self.candidates.clone()),
            0 if self.takes_every_row(task) => task.rows as usize,
            0 => 1,
            _ => OVERSAMPLING * self.k,
        };
        let seed = hash(self.seed, self.rounds as u64);
        KMeansWork::Draw(self.candidates.clone(), Draw::Random { count, seed })
    }

    /// In the end, returns k centres, or one for each distinct row.
    pub fn absorb(&mut self, task: &Task, sums: Sums) -> Option<Matrix> {
        if !self.is_drawing {
            return Some(self.choose(task, &sums.into_totals()));
        }
        let (picks, candidates) = (sums.into_picks(), self.candidates.rows.len());
        if self.takes_every_row(task) {
            picks.iter().for_each(|pick| self.candidates.rows.extend(pick.row.view()));
            return Some(self.choose(task, &Vec::from_iter(picks.iter().map(|pick| pick.weight))));
        }
        let drawn = distinct(task, &picks);
        self.candidates.known = candidates;
        self.candidates.rows.extend(drawn.view());
        self.rounds += 1;
        let has_enough = self.rounds > ROUNDS && candidates + drawn.len() >= self.k;
        self.is_drawing = !has_enough && !drawn.is_empty();
        None
    }

    fn choose(&self, task: &Task, weights: &[f64]) -> Matrix {
        let rows = self.candidates.rows.view();
        let (mut measure, groups) = measurer(rows, task.instructions);
        let mut padded = vec![Group::default(); groups];
        (0..).zip(weights).for_each(|(at, &weight)| padded[at / GROUP].0[at % GROUP] = weight);
        let tries = (0..if self.k > MAX_K_FOR_TRIES { 1 } else { TRIES }).map(|attempt| {
            let mut draws = Draws::new(self.seed, u64::MAX, attempt);
            let mut centers = rows.take(&dispatch!(task.instructions, simd => {
                spread_out(simd, rows.len(), &mut measure, &padded, self.k, &mut draws)
            }));
            (polish(task, rows, weights, &mut centers), centers)
        });
        tries
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or_else(|| task.no_rows(), |(_, centers)| centers)
    }
}

/// Writes the squares from one of some rows to them all.
type Measure<'a> = Box<dyn FnMut(usize, &mut [Group]) + 'a>;

/// Also returns how many groups it writes.
fn measurer(rows: Vectors<'_>, instructions: InstructionSet) -> (Measure<'_>, usize) {
    match rows {
        Vectors::Dense(points) => {
            let tile = Tile::of(points);
            let groups = tile.groups;
            let measure = move |row: usize, squares: &mut [Group]| dispatch!(instructions, simd => tile.squares(simd, points.row(row), squares));
            (Box::new(measure), groups)
        }
        Vectors::Sparse(rows) => {
            let (all, mut scratch) = (SparseCenters::new(rows, instructions), Squares::default());
            let measure = move |row: usize, squares: &mut [Group]| {
                for (at, &square) in all.squares(rows.row(row), &mut scratch).iter().enumerate() {
                    squares[at / GROUP].0[at % GROUP] = square;
                }
            };
            (Box::new(measure), rows.len().div_ceil(GROUP))
        }
    }
}

/// Greedy k-means++: each centre is the best of a few that are drawn by weight and square.
#[inline(always)]
fn spread_out<S: Simd>(
    simd: S,
    candidates: usize,
    measure: &mut Measure,
    weights: &[Group],
    k: usize,
    draws: &mut Draws,
) -> Vec<u32> {
    // Each candidate's weight times its square to the nearest centre so far.
    let mut costs = weights.to_vec();
    let (mut tried, mut best) = (costs.clone(), costs.clone());
    let (mut centers, mut running) = (Vec::new(), vec![0.0; candidates]);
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
            let trial = running.partition_point(|&sum| sum <= target).min(candidates - 1);
            measure(trial, &mut tried);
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
        centers.extend(winner.map(|(row, _)| row as u32));
        std::mem::swap(&mut costs, &mut best);
    }
    centers
}

/// Lloyd's passes over the weighted candidates. Returns their cost.
fn polish(task: &Task, rows: Vectors, weights: &[f64], centers: &mut Matrix) -> f64 {
    let (k, metric, mut labels, mut cost) = (centers.len(), task.settings.metric, Vec::new(), 0.0);
    let mut codes = RowCodes::default();
    for _ in 0..POLISHING_PASSES {
        let squares = Finder::new(centers.view(), metric, 0, task.instructions).assign(
            rows,
            &mut codes,
            &mut labels,
        );
        let (totals, rest) =
            add_up(rows, &labels, &squares, Some(weights), k, task.instructions).into_weighted();
        cost = rest[k];
        if move_centers(centers, totals, &rest[..k], metric) == 0.0 {
            break;
        }
    }
    cost
}
