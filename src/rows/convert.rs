//! Turns an input's batch into rows, and checks their features.

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, LargeListArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, Float32Type, Float64Type};
use datafusion::common::{Result, exec_err};
use pknn_kernels::metric::bits::{words, words_for};
use pknn_kernels::metric::sphere;
use pknn_kernels::points::SparseMatrix;
use pknn_kernels::{MAX_MAGNITUDE, Metric};
use pknn_udfs::geometry::is_wkt;
use pknn_udfs::{
    Axes, BitColumns, Features, Height, NOT_64_BITS, SparseColumn, as_lists, item_of, parse_vector,
    why_inexact, why_not_numeric,
};

use super::categories::Categories;
use super::coordinates::Values;
use super::dimensions::{Dimensions, Length};
use super::groups::group_keys;
use super::payload::{describe_row, read_payload};
use super::shapes::{read_geometries, shape_lists};
use super::sparse::SparseValues;
use super::{Coordinates, Payload, Reading, Role, Rows};
use crate::common::numbers;

/// Leaves room for weighted sums of squares.
const MAX_WEIGHT: f64 = 1e30;

pub(super) struct Converter<'a> {
    pub reading: &'a Reading,
    pub dimensions: Dimensions,
    pub categories: Categories,
    /// Those of the batch that is being read.
    shapes: Option<LargeListArray>,
}

impl<'a> Converter<'a> {
    pub fn new(reading: &'a Reading) -> Self {
        Self {
            reading,
            dimensions: Dimensions::default(),
            categories: Categories::default(),
            shapes: None,
        }
    }

    /// Also lists the rows whose features are finite, unless all are.
    pub fn rows(
        &mut self,
        batch: &RecordBatch,
        first_number: i64,
    ) -> Result<(Rows, Option<Vec<u32>>)> {
        let Reading { layout, metric, .. } = self.reading;
        let payload = read_payload(batch, layout, first_number)?;
        let groups: Vec<_> = layout.groups.iter().map(|&at| batch.column(at).clone()).collect();
        let keys = (!groups.is_empty()).then(|| group_keys(&groups)).transpose()?;
        let (len, weights) = (batch.num_rows(), self.weights(batch, &payload)?);
        if let Features::Bits(columns) = &layout.features {
            let (values, finite) = self.bits(
                &columns.iter().map(|&at| batch.column(at).clone()).collect::<Vec<_>>(),
                &payload,
            )?;
            return Ok((
                Rows {
                    coordinates: Coordinates { values, keys, shapes: None, weights, len },
                    payload,
                },
                Some(finite),
            ));
        }
        for (axis, &at) in layout.features.columns().iter().enumerate() {
            if let Some(why) = why_inexact(batch.column(at))? {
                return exec_err!(
                    "{}: '{}' {why}.",
                    layout.function,
                    self.reading.feature_name(axis)
                );
            }
        }
        let (values, finite) = if let Features::Sparse(at) = layout.features {
            let (rows, finite) = self.sparse(batch.column(at), &payload)?;
            (Values::Sparse(SparseValues::new(rows)), Some(finite))
        } else if self.reading.is_narrow {
            let values = self.values::<Float32Type>(batch, &payload, f32::NAN)?;
            let finite = self.finite_rows(&values, &payload)?;
            (Values::F32(values), finite)
        } else {
            let mut values = self.values::<Float64Type>(batch, &payload, f64::NAN)?;
            let finite = self.finite_rows(&values, &payload)?;
            if *metric == Metric::Haversine && values.len() == 2 * len {
                values = self.degrees(values, &payload)?;
            }
            if !layout.categorical.is_empty() {
                values = self
                    .categories
                    .read(batch, layout, &values, self.reading.role == Role::Base)?
                    .into();
            }
            (Values::F64(values), finite)
        };
        let shapes = self.shapes.take();
        let shapes = layout
            .takes_shapes
            .then(|| shapes.unwrap_or_else(|| shape_lists(vec![0; len + 1], Vec::new())));
        Ok((
            Rows { coordinates: Coordinates { values, keys, shapes, weights, len }, payload },
            finite,
        ))
    }

    fn weights(&self, batch: &RecordBatch, payload: &Payload) -> Result<Option<ScalarBuffer<f64>>> {
        let layout = &self.reading.layout;
        let Some(at) = layout.weight else { return Ok(None) };
        let weights = numbers::<Float64Type>(batch.column(at), f64::NAN)?;
        let Some(row) = weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight))
        else {
            return Ok(Some(weights));
        };
        exec_err!(
            "{}: the weight '{}' is {} in {}, but it must be from 0 to {MAX_WEIGHT:e}.",
            layout.function,
            batch.schema_ref().field(at).name(),
            if weights[row].is_nan() {
                "NULL or NaN".into()
            } else {
                format!("{:?}", weights[row])
            },
            describe_row(payload, row, layout)?
        )
    }

    /// A NULL becomes `nan`.
    fn values<T: ArrowPrimitiveType>(
        &mut self,
        batch: &RecordBatch,
        payload: &Payload,
        nan: T::Native,
    ) -> Result<ScalarBuffer<T::Native>> {
        let columns = match &self.reading.layout.features {
            Features::Scalars(columns) => columns,
            &Features::Vector(at) => {
                let (column, field) = (batch.column(at), batch.schema_ref().field(at));
                let lists = match item_of(column.data_type()) {
                    Some(_) => as_lists(column)?,
                    None => {
                        let texts = cast(column, &DataType::LargeUtf8)?;
                        let mut given =
                            texts.as_string::<i64>().iter().enumerate().filter_map(|(row, it)| {
                                Some((row, it.filter(|it| !it.is_empty())?))
                            });
                        if let Some((row, _)) = given.next().filter(|it| is_wkt(it.1)) {
                            self.expect(Height::Level.dims(), payload, row)?;
                            let points = self.points(
                                column,
                                if self.reading.metric == Metric::Haversine {
                                    Height::Ignored
                                } else {
                                    Height::Level
                                },
                                payload,
                            )?;
                            return numbers::<T>(&Float64Array::from(points), nan);
                        }
                        self.parsed(&texts, field, payload)?
                    }
                };
                return self.vectors::<T>(&lists, payload, nan);
            }
            &Features::Point(at, height) => {
                let points = self.points(batch.column(at), height, payload)?;
                return numbers::<T>(&Float64Array::from(points), nan);
            }
            Features::Sparse(_) | Features::Bits(_) | Features::Text(_) => {
                return Ok(Vec::new().into());
            }
        };
        let mut values = vec![T::Native::default(); batch.num_rows() * columns.len()];
        for (axis, &at) in columns.iter().enumerate() {
            let column = numbers::<T>(batch.column(at), nan)?;
            values.chunks_exact_mut(columns.len()).zip(&column).for_each(|(row, &x)| row[axis] = x);
        }
        Ok(values.into())
    }

    fn points(
        &mut self,
        column: &dyn Array,
        height: Height,
        payload: &Payload,
    ) -> Result<Vec<f64>> {
        let (points, shapes) = read_geometries(self.reading, column, height, payload)?;
        self.shapes = Some(shapes);
        for &[.., z] in
            points.iter().filter(|it| height == Height::Level && it.iter().all(|x| x.is_finite()))
        {
            self.dimensions.expect_height(z, self.reading)?;
        }
        Ok(points.iter().flat_map(|point| &point[..height.dims()]).copied().collect())
    }

    /// The vectors of a column that spells them as text, or has no type.
    fn parsed(
        &self,
        column: &dyn Array,
        field: &Field,
        payload: &Payload,
    ) -> Result<LargeListArray> {
        let (layout, name) = (&self.reading.layout, self.reading.feature_name(0));
        let refuse = |row| {
            let why = match why_not_numeric(field) {
                Some(why) => format!("since {why}"),
                None => format!(
                    "not numbers or a list of them, in {}. Cast it in a subquery, or make vectors of it with vectorize",
                    describe_row(payload, row, layout)?
                ),
            };
            exec_err!("{}: the feature '{name}' holds text, {why}.", layout.function)
        };
        let vectors = column.as_string::<i64>().iter().enumerate().map(|(row, text)| {
            match text.filter(|text| !text.is_empty()).map(parse_vector) {
                Some(None) => refuse(row),
                vector => Ok(vector.flatten().map(|vector| vector.into_iter().map(Some))),
            }
        });
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        Ok(LargeListArray::from_iter_primitive::<Float64Type, _, _>(vectors))
    }

    fn vectors<T: ArrowPrimitiveType>(
        &mut self,
        lists: &LargeListArray,
        payload: &Payload,
        nan: T::Native,
    ) -> Result<ScalarBuffer<T::Native>> {
        for (row, dims) in
            lists.offsets().lengths().enumerate().filter(|&(row, _)| lists.is_valid(row))
        {
            self.expect(dims, payload, row)?;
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

    /// Also lists the rows without a NULL. The others have no bit set.
    fn bits(&mut self, columns: &[ArrayRef], payload: &Payload) -> Result<(Values, Vec<u32>)> {
        let (columns, mut bytes) = (BitColumns::new(columns)?, Vec::new());
        let (mut values, mut whole) = (Vec::new(), Vec::new());
        for row in 0..payload.len() {
            let count = columns
                .read(row, &mut bytes)
                .or_else(|value| self.reading.refuse(payload, row, 0, &value, NOT_64_BITS))?;
            if let Some(count) = count {
                self.expect(count, payload, row)?;
                values.resize(row * words_for(count), 0.0);
                values.extend(words(&bytes));
                whole.push(row as u32);
            }
        }
        values.resize(payload.len() * words_for(self.dims().unwrap_or(1)), 0.0);
        Ok((Values::F32(values.into()), whole))
    }

    /// Also lists the finite rows. The others are left empty.
    fn sparse(
        &mut self,
        column: &dyn Array,
        payload: &Payload,
    ) -> Result<(SparseMatrix, Vec<u32>)> {
        let (column, layout) = (SparseColumn::new(column)?, &self.reading.layout);
        let (mut rows, mut finite, mut entries) =
            (SparseMatrix::with_capacity(1, column.entries()), Vec::new(), Vec::new());
        for row in 0..column.rows() {
            let size = column.read(row, &mut entries).or_else(|why| {
                let (name, row) =
                    (self.reading.feature_name(0), describe_row(payload, row, layout)?);
                exec_err!("{}: in '{name}' of {row}, {why}.", layout.function)
            })?;
            size.map(|dims| self.expect(dims, payload, row)).transpose()?;
            if size.is_some() && entries.iter().all(|(_, x)| x.is_finite()) {
                self.check_magnitudes(entries.iter().map(|&(_, x)| x), payload, row)?;
                entries.iter().for_each(|&(axis, x)| rows.push(axis, x));
                finite.push(row as u32);
            }
            rows.end_row();
        }
        Ok((rows.with_dims(self.dims().unwrap_or(1)), finite))
    }

    pub fn dims(&self) -> Option<usize> {
        self.dimensions.dims(self.reading)
    }

    fn expect(&mut self, dims: usize, payload: &Payload, row: usize) -> Result<()> {
        if self.dims() == Some(dims) {
            return Ok(());
        }
        let row = describe_row(payload, row, &self.reading.layout)?;
        self.dimensions.expect_length(Length { dims, row }, self.reading)
    }

    fn finite_rows<T: Copy + Into<f64>>(
        &self,
        values: &[T],
        payload: &Payload,
    ) -> Result<Option<Vec<u32>>> {
        // Folded without an early exit, so that it is vectorised.
        if values.iter().fold(true, |all, &x| all & (x.into().abs() <= MAX_MAGNITUDE)) {
            return Ok(None);
        }
        let mut finite = Vec::new();
        let points = values.chunks_exact(values.len() / payload.len()).enumerate();
        let layout = &self.reading.layout;
        let is_usable = |point: &[T]| {
            // A vector without a number is absent, and has no holes to fill.
            let may_fill = layout.fills
                && (matches!(layout.features, Features::Scalars(_))
                    || point.iter().any(|&x| !x.into().is_nan()));
            point.iter().all(|&x| x.into().is_finite() || may_fill && x.into().is_nan())
        };
        for (row, point) in points.filter(|(_, point)| is_usable(point)) {
            self.check_magnitudes(point.iter().map(|&x| x.into()), payload, row)?;
            finite.push(row as u32);
        }
        Ok(Some(finite))
    }

    fn check_magnitudes(
        &self,
        values: impl Iterator<Item = f64>,
        payload: &Payload,
        row: usize,
    ) -> Result<()> {
        let Some((axis, x)) = values.enumerate().find(|(_, x)| x.abs() > MAX_MAGNITUDE) else {
            return Ok(());
        };
        let why = format!("distances overflow beyond a magnitude of {MAX_MAGNITUDE:e}");
        self.reading.refuse(payload, row, axis, &format!("{x:e}"), &why)
    }

    /// Each row's longitude and then latitude.
    fn degrees(&self, values: ScalarBuffer<f64>, payload: &Payload) -> Result<ScalarBuffer<f64>> {
        let layout = &self.reading.layout;
        let coordinates = values.as_chunks().0.iter();
        let values: ScalarBuffer<f64> = match layout.axes {
            Axes::AsGiven => values.clone(),
            Axes::LatitudeFirst => coordinates.flat_map(|&[lat, lon]| [lon, lat]).collect(),
            Axes::WebMercator => {
                coordinates.flat_map(|&[x, y]| sphere::from_web_mercator(x, y)).collect()
            }
        };
        let coordinates = values.as_chunks::<2>().0.iter().enumerate();
        for (row, place) in coordinates.filter(|(_, place)| place.iter().all(|x| x.is_finite())) {
            if let Err((axis, why)) = sphere::check(place[0], place[1]) {
                let remedy = match layout.infers_metric {
                    true => {
                        ".\nIf these are not degrees, pass metric => 'euclidean' or standardize => true"
                    }
                    false => "",
                };
                let feature = axis ^ usize::from(layout.axes == Axes::LatitudeFirst);
                return self.reading.refuse(
                    payload,
                    row,
                    feature,
                    &place[axis].to_string(),
                    &format!("{why}{remedy}"),
                );
            }
        }
        Ok(values)
    }
}
