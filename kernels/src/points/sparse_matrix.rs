//! Owned sparse rows.

use serde::{Deserialize, Serialize};

use super::sparse_rows::{SparseRow, SparseRows};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SparseMatrix {
    starts: Vec<usize>,
    #[serde(with = "crate::points::packed")]
    axes: Vec<u32>,
    #[serde(with = "crate::points::packed")]
    values: Vec<f64>,
    dims: usize,
}

impl SparseMatrix {
    pub fn with_capacity(dims: usize, entries: usize) -> Self {
        let (axes, values) = (Vec::with_capacity(entries), Vec::with_capacity(entries));
        Self { starts: vec![0], axes, values, dims }
    }

    pub fn of<'a>(rows: impl Iterator<Item = SparseRow<'a>> + Clone, dims: usize) -> Self {
        let mut matrix = Self::with_capacity(dims, rows.clone().map(|row| row.axes.len()).sum());
        rows.for_each(|row| matrix.push_row(row));
        matrix
    }

    pub fn of_dense(values: &[f64], dims: usize) -> Self {
        let mut matrix = Self::with_capacity(dims, 0);
        for row in values.chunks_exact(dims) {
            (0..).zip(row).for_each(|(axis, &x)| matrix.push(axis, x));
            matrix.end_row();
        }
        matrix
    }

    /// So many `rows` that all list `axes`. `columns` holds their values, axis by axis.
    pub(crate) fn of_columns(axes: &[u32], columns: &[f64], rows: usize, dims: usize) -> Self {
        /// Their values stay in cache while each row takes its own.
        const AXES_AT_ONCE: usize = 64;
        let mut values = vec![0.0; columns.len()];
        for (first, columns) in (0..).step_by(AXES_AT_ONCE).zip(columns.chunks(AXES_AT_ONCE * rows))
        {
            for (row, values) in values.chunks_exact_mut(axes.len()).enumerate() {
                let columns = columns.chunks_exact(rows);
                values[first..].iter_mut().zip(columns).for_each(|(x, column)| *x = column[row]);
            }
        }
        let starts = (0..=rows).map(|row| row * axes.len()).collect();
        Self { starts, axes: axes.repeat(rows), values, dims }
    }

    pub fn with_dims(self, dims: usize) -> Self {
        Self { dims, ..self }
    }

    #[inline]
    pub fn view(&self) -> SparseRows<'_> {
        SparseRows::new(&self.starts, &self.axes, &self.values, self.dims)
    }

    /// Adds to the unfinished row, unless `value` is 0. Axes must rise.
    #[inline(always)]
    pub fn push(&mut self, axis: u32, value: f64) {
        if value != 0.0 {
            self.axes.push(axis);
            self.values.push(value);
        }
    }

    pub fn end_row(&mut self) {
        self.starts.push(self.axes.len());
    }

    pub(crate) fn push_row(&mut self, row: SparseRow) {
        self.axes.extend_from_slice(row.axes);
        self.values.extend_from_slice(row.values);
        self.end_row();
    }

    pub fn values_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[self.starts[row]..self.starts[row + 1]]
    }

    /// Row by row, what `combine` makes of each pair of coordinates that are not both 0.
    pub(crate) fn combined(
        a: SparseRows,
        b: SparseRows,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Self {
        let mut matrix = Self::with_capacity(a.dims(), a.axes().len() + b.axes().len());
        for (a, b) in a.rows().zip(b.rows()) {
            if a.axes == b.axes {
                matrix.axes.extend_from_slice(a.axes);
                matrix.values.extend(a.values.iter().zip(b.values).map(|(&a, &b)| combine(a, b)));
            } else {
                a.beside(b, |axis, a, b| matrix.push(axis, combine(a, b)));
            }
            matrix.end_row();
        }
        matrix
    }

    /// The starts, axes and values of [`SparseRows::new`].
    pub fn into_parts(self) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
        (self.starts, self.axes, self.values)
    }
}

impl SparseRows<'_> {
    /// Copies `rows`, in that order.
    pub fn take(self, rows: &[u32]) -> SparseMatrix {
        SparseMatrix::of(rows.iter().map(|&row| self.row(row as usize)), self.dims())
    }
}
