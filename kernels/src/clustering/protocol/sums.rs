//! What a pass brings back, and the fixed order in which chunks are added up.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::clustering::sparse::ByAxis;
use crate::points::Matrix;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sums {
    Totals(Vec<f64>),
    /// Each cluster's weighted sum of rows, and further totals.
    Weighted(Matrix, Vec<f64>),
    /// The same, for sparse rows that every cluster has a share of.
    Shared(ByAxis, Vec<f64>),
    /// The `count` rows of highest priority, in that order.
    Picks {
        count: usize,
        picks: Vec<Pick>,
    },
}

/// A row that was drawn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pick {
    pub(crate) rank: Rank,
    pub(crate) row: Matrix,
    pub(crate) weight: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rank {
    pub priority: f64,
    pub key: u64,
}

impl Rank {
    pub fn order(&self, other: &Self) -> Ordering {
        other.priority.total_cmp(&self.priority).then(self.key.cmp(&other.key))
    }
}

impl Sums {
    fn merge(&mut self, later: Self) {
        let add = |totals: &mut Vec<f64>, later: Vec<f64>| {
            totals.iter_mut().zip(later).for_each(|(total, more)| *total += more);
        };
        match self {
            Self::Totals(totals) => add(totals, later.into_totals()),
            Self::Weighted(rows, totals) => {
                let later = later.into_weighted();
                rows.add(later.0.view());
                add(totals, later.1);
            }
            Self::Shared(rows, totals) => {
                let later = later.into_shared();
                rows.add(&later.0);
                add(totals, later.1);
            }
            Self::Picks { count, picks } => {
                picks.extend(later.into_picks());
                picks.sort_by(|a, b| a.rank.order(&b.rank));
                picks.truncate(*count);
            }
        }
    }

    pub(crate) fn into_totals(self) -> Vec<f64> {
        let Self::Totals(totals) = self else { unreachable!("a pass gave other sums") };
        totals
    }

    pub(crate) fn into_weighted(self) -> (Matrix, Vec<f64>) {
        let Self::Weighted(rows, totals) = self else { unreachable!("a pass gave other sums") };
        (rows, totals)
    }

    pub(crate) fn into_shared(self) -> (ByAxis, Vec<f64>) {
        let Self::Shared(rows, totals) = self else { unreachable!("a pass gave other sums") };
        (rows, totals)
    }

    pub(crate) fn into_picks(self) -> Vec<Pick> {
        let Self::Picks { picks, .. } = self else { unreachable!("a pass gave other sums") };
        picks
    }
}

/// Adds consecutive chunks pairwise, as the leaves of one binary tree. However the chunks are
/// shared out, each share is a few whole subtrees, and the total has the same bits.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SumTree(Vec<Subtree>);

#[derive(Debug, Serialize, Deserialize)]
struct Subtree {
    first_chunk: u64,
    chunks: u64,
    sums: Sums,
}

impl SumTree {
    pub fn add(&mut self, chunk: u64, sums: Sums) {
        self.push(Subtree { first_chunk: chunk, chunks: 1, sums });
    }

    /// `later` starts at the chunk after this one's last.
    pub fn append(&mut self, later: Self) {
        later.0.into_iter().for_each(|subtree| self.push(subtree));
    }

    fn push(&mut self, mut right: Subtree) {
        while let Some(mut left) = self.0.pop_if(|left| {
            left.chunks == right.chunks && left.first_chunk.is_multiple_of(2 * left.chunks)
        }) {
            left.sums.merge(right.sums);
            right = Subtree { chunks: 2 * left.chunks, ..left };
        }
        self.0.push(right);
    }

    pub fn total(self) -> Option<Sums> {
        self.0.into_iter().map(|subtree| subtree.sums).reduce(|mut total, later| {
            total.merge(later);
            total
        })
    }
}
