//! A model's columns of lists of numbers, such as its centres.

use arrow::array::{Array, AsArray, LargeListArray};
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::error::Result;
use pknn_kernels::metric::sphere;
use pknn_kernels::{MAX_MAGNITUDE, Matrix, Metric};
use pknn_udfs::Axes;
use pknn_udfs::clustering::model_table::Column;

use crate::functions::model_table::Table;

/// `change` gives all the dense `centers` one length.
pub(super) fn map_centers(centers: &Matrix, change: impl Fn(&[f64]) -> Vec<f64>) -> Matrix {
    let values =
        Vec::from_iter((0..centers.len()).flat_map(|at| change(centers.view().values(at))));
    Matrix::Dense { dims: values.len() / centers.len(), values }
}

pub(super) struct Lists<'a> {
    table: &'a Table,
    column: Column,
    lists: LargeListArray,
}

impl<'a> Lists<'a> {
    pub fn of(table: &'a Table, column: Column) -> Result<Self> {
        let data_type = DataType::new_large_list(DataType::Float64, true);
        let lists = table.cast(Field::from(column).name(), &data_type)?;
        Ok(Self { table, column, lists: lists.as_list().clone() })
    }

    /// None for a NULL.
    pub fn len(&self, row: usize) -> Option<usize> {
        self.lists.is_valid(row).then(|| self.lists.value_length(row) as usize)
    }

    /// Centres that are `joined` in the order of the features, as the kernels take them under `metric`.
    pub fn in_kernel_order(
        &self,
        mut joined: Vec<f64>,
        metric: Metric,
        axes: Axes,
    ) -> Result<Vec<f64>> {
        for place in
            joined.as_chunks_mut::<2>().0.iter_mut().filter(|_| metric == Metric::Haversine)
        {
            if axes == Axes::LatitudeFirst {
                place.reverse();
            }
            if let Err((axis, why)) = sphere::check(place[0], place[1]) {
                return self
                    .table
                    .refuse(&format!("has a 'center' that holds {}, but {why}", place[axis]));
            }
        }
        Ok(joined)
    }

    /// The lists of `rows`, one after another. Each must hold `len` finite numbers.
    pub fn join(&self, rows: &[usize], len: usize) -> Result<Vec<f64>> {
        let (items, mut joined) = (self.lists.values().as_primitive::<Float64Type>(), Vec::new());
        // A variance is a square.
        let most = if self.column == Column::Covariance { f64::MAX } else { 2.0 * MAX_MAGNITUDE };
        for &row in rows {
            let first = self.lists.value_offsets()[row] as usize;
            let why = match self.len(row) {
                None => "is NULL".into(),
                Some(own) if own != len || own == 0 => {
                    format!("has {own} numbers, and not {}", len.max(1))
                }
                _ if (first..first + len)
                    .all(|at| items.is_valid(at) && items.value(at).abs() <= most) =>
                {
                    joined.extend(&items.values()[first..first + len]);
                    continue;
                }
                _ => "holds a NULL, a NaN or a number that is too large".into(),
            };
            return self
                .table
                .refuse(&format!("has a '{}' that {why}", Field::from(self.column).name()));
        }
        Ok(joined)
    }
}
