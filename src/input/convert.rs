//! Turns an input's batch into rows, and checks their features.

use arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type};
use datafusion::common::{Result, exec_err};
use pknn_kernels::sparse::SparseMatrix;
use pknn_kernels::{MAX_MAGNITUDE, Metric, sphere};
use pknn_udfs::{Features, SparseColumn, as_lists, check_dims};
use serde::{Deserialize, Serialize};

use super::groups::group_keys;
use super::labels::{describe_row, read_labels};
use super::places::Coordinates;
use super::sparse::SparseCoordinates;
use super::{Labels, Places, Reading, Rows, coordinates};

/// The length of a vector, which all the others must share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Length {
    dims: usize,
    row: String,
}

pub(super) struct Converter<'a> {
    pub reading: &'a Reading,
    /// Of the first vector.
    pub length: Option<Length>,
}

impl Converter<'_> {
    /// Also lists the rows whose features are finite, unless all are.
    pub fn rows(
        &mut self,
        batch: &RecordBatch,
        first_number: i64,
    ) -> Result<(Rows, Option<Vec<u32>>)> {
        let Reading { layout, metric, .. } = self.reading;
        let labels = read_labels(batch, layout, first_number)?;
        let groups: Vec<_> = layout.groups.iter().map(|&at| batch.column(at).clone()).collect();
        let keys = (!groups.is_empty()).then(|| group_keys(&groups)).transpose()?;
        let len = batch.num_rows();
        let (coordinates, finite) = if let Features::Sparse(at) = layout.features {
            let (rows, finite) = self.sparse(batch.column(at), &labels)?;
            (Coordinates::Sparse(SparseCoordinates::new(rows)), Some(finite))
        } else if self.reading.is_narrow {
            let values = self.values::<Float32Type>(batch, &labels, f32::NAN)?;
            let finite = self.finite_rows(&values, &labels)?;
            (Coordinates::Narrow(values), finite)
        } else {
            let values = self.values::<Float64Type>(batch, &labels, f64::NAN)?;
            let finite = self.finite_rows(&values, &labels)?;
            if *metric == Metric::Haversine && values.len() == 2 * len {
                self.check_degrees(values.as_chunks().0, &labels)?;
            }
            (Coordinates::Wide(values), finite)
        };
        Ok((Rows { places: Places { coordinates, keys, len }, labels }, finite))
    }

    /// A NULL becomes `nan`.
    fn values<T: ArrowPrimitiveType>(
        &mut self,
        batch: &RecordBatch,
        labels: &Labels,
        nan: T::Native,
    ) -> Result<ScalarBuffer<T::Native>> {
        let columns = match &self.reading.layout.features {
            Features::Scalars(columns) => columns,
            &Features::Vector(at) => return self.vectors::<T>(batch.column(at), labels, nan),
            &Features::Point(at) => {
                let refuse = |row, what: String| {
                    self.reading.refuse(labels, row, 0, &what, "only points can be measured")
                };
                let points = coordinates(batch.column(at), refuse)?.into_flattened();
                return numbers::<T>(&Float64Array::from(points), nan);
            }
            Features::Sparse(_) | Features::Text(_) => return Ok(Vec::new().into()),
        };
        let mut values = vec![T::Native::default(); batch.num_rows() * columns.len()];
        for (axis, &at) in columns.iter().enumerate() {
            let column = numbers::<T>(batch.column(at), nan)?;
            values.chunks_exact_mut(columns.len()).zip(&column).for_each(|(row, &x)| row[axis] = x);
        }
        Ok(values.into())
    }

    fn vectors<T: ArrowPrimitiveType>(
        &mut self,
        column: &dyn Array,
        labels: &Labels,
        nan: T::Native,
    ) -> Result<ScalarBuffer<T::Native>> {
        let lists = as_lists(column)?;
        for (row, dims) in
            lists.offsets().lengths().enumerate().filter(|&(row, _)| lists.is_valid(row))
        {
            if self.length.as_ref().is_none_or(|first| first.dims != dims) {
                self.expect(Length {
                    dims,
                    row: describe_row(labels, row, &self.reading.layout)?,
                })?;
            }
        }
        let (offsets, dims) = (lists.value_offsets(), self.dims().unwrap_or(1));
        let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
        let items = numbers::<T>(&lists.values().slice(first, last - first), nan)?;
        if lists.null_count() == 0 {
            return Ok(items);
        }
        let mut values = vec![nan; lists.len() * dims];
        for (row, vector) in
            values.chunks_exact_mut(dims).enumerate().filter(|&(row, _)| lists.is_valid(row))
        {
            vector.copy_from_slice(&items[offsets[row] as usize - first..][..dims]);
        }
        Ok(values.into())
    }

    /// Also lists the finite rows. The others are left empty.
    fn sparse(&mut self, column: &dyn Array, labels: &Labels) -> Result<(SparseMatrix, Vec<u32>)> {
        let (column, layout) = (SparseColumn::new(column)?, &self.reading.layout);
        let (mut rows, mut finite, mut entries) =
            (SparseMatrix::with_capacity(1, column.entries()), Vec::new(), Vec::new());
        for row in 0..column.rows() {
            let size = column.read(row, &mut entries).or_else(|why| {
                let (name, row) =
                    (self.reading.feature_name(0), describe_row(labels, row, layout)?);
                exec_err!("{}: in '{name}' of {row}, {why}.", layout.function)
            })?;
            if let Some(dims) = size.filter(|&dims| self.dims() != Some(dims)) {
                self.expect(Length { dims, row: describe_row(labels, row, layout)? })?;
            }
            if size.is_some() && entries.iter().all(|(_, x)| x.is_finite()) {
                self.check_magnitudes(entries.iter().map(|&(_, x)| x), labels, row)?;
                entries.iter().for_each(|&(axis, x)| rows.push(axis, x));
                finite.push(row as u32);
            }
            rows.end_row();
        }
        Ok((rows.with_dims(self.dims().unwrap_or(1)), finite))
    }

    /// Unknown until a vector has been seen.
    pub fn dims(&self) -> Option<usize> {
        match &self.reading.layout.features {
            Features::Scalars(columns) => Some(columns.len()),
            Features::Point(_) => Some(2),
            _ => self.length.as_ref().map(|length| length.dims),
        }
    }

    pub fn expect(&mut self, length: Length) -> Result<()> {
        let (function, name) = (&self.reading.layout.function, self.reading.feature_name(0));
        let (Length { dims, row }, is_sparse) = (&length, self.reading.layout.features.is_sparse());
        match &self.length {
            Some(first) if first.dims == *dims => Ok(()),
            Some(first) if is_sparse => exec_err!(
                "{function}: the sparse vectors in '{name}' differ in size: {} has {}, and {row} has {dims}.",
                first.row,
                first.dims
            ),
            Some(first) => exec_err!(
                "{function}: the lists in '{name}' differ in length: {} has {} numbers, and {row} has {dims}.",
                first.row,
                first.dims
            ),
            None => match check_dims(self.reading.metric, *dims) {
                Err(why) if !is_sparse => exec_err!("{function}: in '{name}' of {row}, {why}."),
                _ => {
                    self.length = Some(length);
                    Ok(())
                }
            },
        }
    }

    fn finite_rows<T: Copy + Into<f64>>(
        &self,
        values: &[T],
        labels: &Labels,
    ) -> Result<Option<Vec<u32>>> {
        // Folded without an early exit, so that it is vectorised.
        if values.iter().fold(true, |all, &x| all & (x.into().abs() <= MAX_MAGNITUDE)) {
            return Ok(None);
        }
        let mut finite = Vec::new();
        let points = values.chunks_exact(values.len() / labels.len()).enumerate();
        for (row, point) in points.filter(|(_, point)| point.iter().all(|&x| x.into().is_finite()))
        {
            self.check_magnitudes(point.iter().map(|&x| x.into()), labels, row)?;
            finite.push(row as u32);
        }
        Ok(Some(finite))
    }

    fn check_magnitudes(
        &self,
        values: impl Iterator<Item = f64>,
        labels: &Labels,
        row: usize,
    ) -> Result<()> {
        let Some((axis, x)) = values.enumerate().find(|(_, x)| x.abs() > MAX_MAGNITUDE) else {
            return Ok(());
        };
        let why = format!("distances overflow beyond a magnitude of {MAX_MAGNITUDE:e}");
        self.reading.refuse(labels, row, axis, &format!("{x:e}"), &why)
    }

    fn check_degrees(&self, places: &[[f64; 2]], labels: &Labels) -> Result<()> {
        for (row, place) in
            places.iter().enumerate().filter(|(_, place)| place.iter().all(|x| x.is_finite()))
        {
            if let Err((axis, why)) = sphere::check(place[0], place[1]) {
                return self.reading.refuse(labels, row, axis, &place[axis].to_string(), why);
            }
        }
        Ok(())
    }
}

/// A NULL becomes `nan`.
pub(crate) fn numbers<T: ArrowPrimitiveType>(
    column: &dyn Array,
    nan: T::Native,
) -> Result<ScalarBuffer<T::Native>> {
    let column = cast(column, &T::DATA_TYPE)?;
    let column = column.as_primitive::<T>();
    Ok(match column.null_count() {
        0 => column.values().clone(),
        _ => column.iter().map(|x| x.unwrap_or(nan)).collect(),
    })
}
