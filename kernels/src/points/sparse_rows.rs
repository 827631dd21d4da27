//! Borrowed rows that list only their coordinates that are not 0. Every sum over one has the bits
//! that it would have over the dense row.

use std::ops::Range;

use crate::metric::Metric;
use crate::random::hash;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SparseRow<'a> {
    /// Rising.
    pub axes: &'a [u32],
    pub values: &'a [f64],
}

impl<'a> SparseRow<'a> {
    #[inline(always)]
    pub(crate) fn entries(self) -> impl Iterator<Item = (u32, f64)> + 'a {
        self.axes.iter().copied().zip(self.values.iter().copied())
    }

    pub(crate) fn squared_length(self) -> f64 {
        self.values.iter().fold(0.0, |sum, x| sum + x * x)
    }

    /// Visits each axis that either row lists, in order, with the two coordinates.
    #[inline(always)]
    pub fn beside(self, other: SparseRow, mut visit: impl FnMut(u32, f64, f64)) {
        let (mut own, mut theirs) = (0, 0);
        let values = (&self.values[..self.axes.len()], &other.values[..other.axes.len()]);
        while own < self.axes.len() && theirs < other.axes.len() {
            let (a, b) = (self.axes[own], other.axes[theirs]);
            // Masks, since no processor predicts which row comes next.
            let masked =
                |x: f64, keeps: bool| f64::from_bits(x.to_bits() & u64::from(keeps).wrapping_neg());
            visit(a.min(b), masked(values.0[own], a <= b), masked(values.1[theirs], b <= a));
            (own, theirs) = (own + usize::from(a <= b), theirs + usize::from(b <= a));
        }
        for (&axis, &x) in self.axes[own..].iter().zip(&self.values[own..]) {
            visit(axis, x, 0.0);
        }
        for (&axis, &x) in other.axes[theirs..].iter().zip(&other.values[theirs..]) {
            visit(axis, 0.0, x);
        }
    }

    pub(crate) fn squared_distance(self, other: SparseRow) -> f64 {
        let mut sum = 0.0;
        self.beside(other, |_, a, b| sum += (a - b) * (a - b));
        sum
    }

    /// As [`Metric::distance`], under euclidean, cosine or inner product. Under jaccard, every value is 1.
    pub fn distance(self, other: SparseRow, metric: Metric) -> f64 {
        if metric.is_geometric() {
            return metric.of_square(self.squared_distance(other));
        }
        let (mut product, mut either) = (0.0, 0);
        self.beside(other, |_, a, b| (product, either) = (product + a * b, either + 1));
        if metric == Metric::Jaccard {
            metric.of_bits(product as u32, either)
        } else {
            0.0 - product
        }
    }

    /// Equal for equal rows.
    pub fn hash(self) -> u64 {
        let hashes = self.entries().filter(|&(_, x)| x != 0.0);
        hashes.fold(0, |sum: u64, (axis, x)| sum.wrapping_add(hash(x.to_bits(), axis.into())))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SparseRows<'a> {
    /// Where each row starts, and then where the last ends.
    starts: &'a [usize],
    axes: &'a [u32],
    values: &'a [f64],
    dims: usize,
}

impl<'a> SparseRows<'a> {
    pub fn new(starts: &'a [usize], axes: &'a [u32], values: &'a [f64], dims: usize) -> Self {
        Self { starts, axes, values, dims }
    }

    pub fn dims(self) -> usize {
        self.dims
    }

    #[inline]
    pub fn len(self) -> usize {
        self.starts.len() - 1
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Of all the rows, one after another.
    pub fn axes(self) -> &'a [u32] {
        &self.axes[self.starts[0]..self.starts[self.len()]]
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> SparseRow<'a> {
        let entries = self.starts[row]..self.starts[row + 1];
        SparseRow { axes: &self.axes[entries.clone()], values: &self.values[entries] }
    }

    #[inline(always)]
    pub fn rows(self) -> impl ExactSizeIterator<Item = SparseRow<'a>> + Clone {
        (0..self.len()).map(move |row| self.row(row))
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        Self { starts: &self.starts[rows.start..=rows.end], ..self }
    }
}
