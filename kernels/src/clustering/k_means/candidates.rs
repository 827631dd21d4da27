//! Draws rows as candidate centres, by their distances from those drawn before.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::clustering::nearest::Finder;
use crate::clustering::protocol::{Chunk, Pick, Rank, Sums, Task};
use crate::metric::Metric;
use crate::points::Matrix;
use crate::random::hash;
use crate::simd::InstructionSet;

/// The rounding of a mean leaves equal rows up to this share of their squared length from it.
const MEAN_ROUNDING: f64 = 1e-24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidates {
    pub rows: Matrix,
    /// Hints name the nearest of this many, so only the others need a search.
    pub known: usize,
}

/// Which rows a pass brings back.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Draw {
    /// By priority sampling, which needs no earlier pass to sum the squares.
    Random {
        count: usize,
        seed: u64,
    },
    Farthest {
        count: usize,
    },
}

pub(crate) fn distinct(task: &Task, picks: &[Pick]) -> Matrix {
    let (mut seen, mut rows) = (HashSet::new(), task.no_rows());
    let picked = picks.iter().map(|pick| pick.row.view());
    picked.filter(|row| seen.insert(row.hash(0))).for_each(|row| rows.extend(row));
    rows
}

/// Finds rows' nearest candidates.
pub(crate) struct Search {
    candidates: usize,
    known: usize,
    among_all: Option<Finder>,
    among_new: Option<Finder>,
}

impl Candidates {
    pub fn search(&self, metric: Metric, rows: usize, instructions: InstructionSet) -> Search {
        let (candidates, known) = (self.rows.len(), self.known);
        let from = |first: usize| {
            let centers = self.rows.view().slice(first..candidates);
            (!centers.is_empty()).then(|| Finder::new(centers, metric, rows, instructions))
        };
        let among_new = if known > 0 { from(known) } else { None };
        Search { candidates, known, among_all: from(0), among_new }
    }
}

impl Search {
    /// Leaves each row's candidate in its hint. Without candidates, all rows are equally far.
    pub fn squares(&self, chunk: &mut Chunk) -> Vec<f64> {
        let (rows, hints) = (chunk.rows, &mut *chunk.hints);
        if self.known == 0 || hints.len() != rows.len() {
            hints.clear();
        }
        let Some(all) = &self.among_all else { return vec![1.0; rows.len()] };
        if hints.is_empty() {
            return all.assign(rows, chunk.codes, hints);
        }
        let mut squares = all.squares(rows, hints);
        if let Some(among_new) = &self.among_new {
            let mut rivals = Vec::new();
            let theirs = among_new.assign(rows, chunk.codes, &mut rivals).into_iter().zip(rivals);
            for (row, ((hint, square), (theirs, rival))) in
                hints.iter_mut().zip(&mut squares).zip(theirs).enumerate()
            {
                let rival = rival + self.known as u32;
                if all.distance(rows, row, rival, theirs) < all.distance(rows, row, *hint, *square)
                {
                    (*hint, *square) = (rival, theirs);
                }
            }
        }
        squares
    }

    /// How many rows are nearest to each candidate.
    pub fn weigh(&self, mut chunk: Chunk) -> Vec<f64> {
        self.squares(&mut chunk);
        let mut weights = vec![0.0; self.candidates];
        for (row, &candidate) in chunk.hints.iter().enumerate() {
            weights[candidate as usize] += chunk.weight(row);
        }
        chunk.hints.clear();
        weights
    }
}

impl Draw {
    pub fn pick(&self, squares: &[f64], chunk: &Chunk) -> Sums {
        let (Self::Random { count, .. } | Self::Farthest { count }) = *self;
        let ranks = squares.iter().zip(chunk.keys).enumerate().map(|(row, (&square, &key))| {
            let priority = match *self {
                Self::Random { seed, .. } => {
                    chunk.weight(row) * square / ((hash(seed, key) >> 11) + 1) as f64
                }
                Self::Farthest { .. } if chunk.weight(row) == 0.0 => 0.0,
                Self::Farthest { .. } => {
                    square
                        - MEAN_ROUNDING * chunk.rows.values(row).iter().map(|x| x * x).sum::<f64>()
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
        let pick = |(rank, row)| Pick {
            rank,
            row: chunk.rows.take(&[row as u32]),
            weight: chunk.weight(row),
        };
        Sums::Picks { count, picks: ranks.into_iter().map(pick).collect() }
    }
}
