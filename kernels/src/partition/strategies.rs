//! Ways to choose pivots from a sample.

use super::balanced::balanced_pivots;
use crate::index::{Pivots, k_means};
use crate::metric::squared_distance;
use crate::points::{EMPTY_SIDE, Points, enclose};

/// Bounds the time of `sparse`, which compares every pivot with every row that it considers.
const SPARSE_ROWS_PER_PIVOT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Cells of about equal size.
    Balanced,
    Random,
    KMeans,
    /// A grid over the sample's box.
    Lattice,
    /// Rows that are far from each other.
    Sparse,
}

impl Strategy {
    pub const ALL: [Self; 5] =
        [Self::Balanced, Self::Random, Self::KMeans, Self::Lattice, Self::Sparse];

    /// At most `count` pivots. `sample` is not empty, and is in random order.
    pub fn choose(self, sample: Points, count: usize) -> Pivots {
        let first = |rows: usize| sample.slice(0..rows.min(sample.len()));
        let values = match self {
            Self::Balanced => return balanced_pivots(sample, count),
            Self::KMeans => return k_means(sample, count),
            Self::Random => first(count).values().to_vec(),
            Self::Lattice => lattice(sample, count),
            Self::Sparse => farthest_first(first(count * SPARSE_ROWS_PER_PIVOT), count),
        };
        Pivots::distinct(Points::new(&values, sample.dims()))
    }
}

/// Keeps refining the axis with the longest step, while the count allows.
fn lattice(sample: Points, count: usize) -> Vec<f64> {
    let (mut sides, mut cuts, mut total) =
        (vec![EMPTY_SIDE; sample.dims()], vec![1; sample.dims()], 1);
    enclose(sample, &mut sides);
    let step = |axis: usize, cuts: &[usize]| (sides[axis][1] - sides[axis][0]) / cuts[axis] as f64;
    while let Some(axis) = (0..cuts.len())
        .filter(|&axis| total / cuts[axis] * (cuts[axis] + 1) <= count)
        .max_by(|&a, &b| step(a, &cuts).total_cmp(&step(b, &cuts)))
    {
        total = total / cuts[axis] * (cuts[axis] + 1);
        cuts[axis] += 1;
    }
    let mut values = Vec::new();
    for mut number in 0..total {
        for (axis, &parts) in cuts.iter().enumerate() {
            values.push(sides[axis][0] + step(axis, &cuts) * ((number % parts) as f64 + 0.5));
            number /= parts;
        }
    }
    values
}

fn farthest_first(rows: Points, count: usize) -> Vec<f64> {
    let (mut values, mut gaps, mut next) = (Vec::new(), vec![f64::INFINITY; rows.len()], 0);
    for _ in 0..count.min(rows.len()) {
        let pivot = rows.row(next);
        values.extend_from_slice(pivot);
        for (gap, row) in gaps.iter_mut().zip(rows.rows()) {
            *gap = gap.min(squared_distance(pivot, row));
        }
        next = (0..gaps.len()).max_by_key(|&row| gaps[row].to_bits()).unwrap_or(0);
    }
    values
}
