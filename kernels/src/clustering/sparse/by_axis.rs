//! Centres or sums that all use the same axes, as when every cluster has a share of every row.

use serde::{Deserialize, Serialize};

use super::axes::Axes;
use crate::clustering::arithmetic::math::square_from;
use crate::clustering::arithmetic::tile::add_row;
use crate::metric::Metric;
use crate::points::{SparseMatrix, SparseRow, SparseRows};
use crate::simd::{Simd, prefetch};

/// How many of a row's entries ahead their values are asked for.
const AHEAD: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ByAxis {
    axes: Axes,
    dims: usize,
    clusters: usize,
    /// Each cluster's, for one of `axes` after another.
    #[serde(with = "crate::points::packed")]
    values: Vec<f64>,
}

impl ByAxis {
    /// Zeros, on the axes that `rows` use.
    pub(crate) fn for_rows(rows: SparseRows, clusters: usize) -> Self {
        let axes = Axes::new(rows.axes(), rows.dims());
        Self { values: vec![0.0; axes.len() * clusters], axes, dims: rows.dims(), clusters }
    }

    pub(crate) fn of(centers: SparseRows) -> Self {
        let mut table = Self::for_rows(centers, centers.len());
        for (cluster, center) in centers.rows().enumerate() {
            center.entries().for_each(|(axis, x)| table.on_mut(axis)[cluster] = x);
        }
        table
    }

    pub(crate) fn to_matrix(&self) -> SparseMatrix {
        SparseMatrix::of_columns(
            &Vec::from_iter(self.axes.iter()),
            &self.values,
            self.clusters,
            self.dims,
        )
    }

    pub(crate) fn clusters(&self) -> usize {
        self.clusters
    }

    /// Empty for an axis that it lacks.
    #[inline(always)]
    fn on(&self, axis: u32) -> &[f64] {
        let len = if self.axes.contains(axis) { self.clusters } else { 0 };
        &self.values[self.axes.rank(axis) * self.clusters..][..len]
    }

    #[inline(always)]
    fn on_mut(&mut self, axis: u32) -> &mut [f64] {
        &mut self.values[self.axes.rank(axis) * self.clusters..][..self.clusters]
    }

    #[inline(always)]
    fn prefetch_after(&self, row: SparseRow, entry: usize) {
        row.axes.get(entry + AHEAD).inspect(|&&axis| prefetch(self.on(axis)));
    }

    /// Visits the values on each axis of a row that it was made for, with the entry's position.
    #[inline(always)]
    pub(crate) fn update(&mut self, row: SparseRow, mut visit: impl FnMut(usize, &mut [f64])) {
        for (entry, &axis) in row.axes.iter().enumerate() {
            self.prefetch_after(row, entry);
            visit(entry, self.on_mut(axis));
        }
    }

    /// Takes in the axes of `other`, in place, since a table can be most of the memory in use.
    fn widen(&mut self, other: &Self) {
        let (axes, width) = (self.axes.union(&other.axes), self.clusters);
        if axes.len() == self.axes.len() {
            return;
        }
        self.values.reserve_exact((axes.len() - self.axes.len()) * width);
        self.values.resize(axes.len() * width, 0.0);
        for (rank, axis) in Vec::from_iter(axes.iter()).into_iter().enumerate().rev() {
            let old = self.axes.rank(axis) * width;
            match self.axes.contains(axis) {
                true => self.values.copy_within(old..old + width, rank * width),
                false => self.values[rank * width..][..width].fill(0.0),
            }
        }
        self.axes = axes;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.widen(other);
        for (axis, more) in other.axes.iter().zip(other.values.chunks_exact(other.clusters)) {
            self.on_mut(axis).iter_mut().zip(more).for_each(|(sum, x)| *sum += x);
        }
    }

    pub(crate) fn squared_lengths(&self) -> Vec<f64> {
        let mut lengths = vec![0.0; self.clusters];
        for values in self.values.chunks_exact(self.clusters) {
            lengths.iter_mut().zip(values).for_each(|(sum, x)| *sum += x * x);
        }
        lengths
    }

    fn divide(&mut self, divisors: &[f64]) {
        for values in self.values.chunks_exact_mut(self.clusters) {
            values.iter_mut().zip(divisors).for_each(|(x, divisor)| *x /= divisor);
        }
    }

    /// As `move_centers` of k-means, but these sums become the centres.
    pub(crate) fn replace(&mut self, centers: &Self, weights: &[f64], metric: Metric) -> f64 {
        self.widen(centers);
        self.divide(weights);
        let mut divisors = weights.to_vec();
        if metric == Metric::Cosine {
            divisors = self.squared_lengths().into_iter().map(f64::sqrt).collect();
            self.divide(&divisors);
        }
        let (mut moves, zeros) = (vec![0.0; self.clusters], vec![0.0; self.clusters]);
        for (axis, means) in self.axes.iter().zip(self.values.chunks_exact_mut(self.clusters)) {
            let old = if centers.axes.contains(axis) { centers.on(axis) } else { &zeros };
            for (((mean, &old), moved), &divisor) in
                means.iter_mut().zip(old).zip(&mut moves).zip(&divisors)
            {
                *mean = if divisor > 0.0 { *mean } else { old };
                *moved += (*mean - old) * (*mean - old);
            }
        }
        moves.into_iter().fold(0.0, f64::max)
    }

    /// Writes the row's squared distance to each centre, given their [`squared_lengths`](Self::squared_lengths).
    #[inline(always)]
    pub(crate) fn squares<S: Simd>(
        &self,
        simd: S,
        row: SparseRow,
        lengths: &[f64],
        squares: &mut Vec<f64>,
    ) {
        squares.clear();
        squares.resize(self.clusters, 0.0);
        for (entry, (axis, x)) in row.entries().enumerate() {
            self.prefetch_after(row, entry);
            add_row(simd, squares, self.on(axis), x);
        }
        let own = row.squared_length();
        for (cluster, (square, length)) in squares.iter_mut().zip(lengths).enumerate() {
            *square =
                square_from(own + length, *square).unwrap_or_else(|| self.measure(row, cluster));
        }
    }

    #[cold]
    fn measure(&self, row: SparseRow, cluster: usize) -> f64 {
        let values = self.values.iter().skip(cluster).step_by(self.clusters).copied();
        let (axes, values): (Vec<_>, Vec<_>) = self.axes.iter().zip(values).unzip();
        row.squared_distance(SparseRow { axes: &axes, values: &values })
    }
}
