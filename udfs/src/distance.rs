//! The scalar `distance(a, b, metric)`, equal to the distances that joins report.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, LargeListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use pknn_kernels::metric::bits::words;
use pknn_kernels::metric::sphere;
use pknn_kernels::points::SparseRow;
use pknn_kernels::{MAX_MAGNITUDE, Metric};

use crate::bits::{BIT_FORMS, holds_bits};
use crate::features::is_vector;
use crate::geometry::{are_geometries, distances, usual_metric};
use crate::metrics::METRICS;
use crate::sparse::is_sparse;
use crate::{
    BitColumns, Kind, NOT_64_BITS, SparseColumn, Vocabulary, as_lists, check_dims, metric_name,
    why_inexact,
};

/// Each has a second name, with `pknn_` before it, since a host may have taken the first.
pub(crate) fn functions() -> Vec<Arc<ScalarUDF>> {
    let distance = |name| Distance(name, Signature::variadic_any(Volatility::Immutable)).into();
    ["distance", "pknn_distance"].map(|name| Arc::new(distance(name))).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Distance(&'static str, Signature);

impl ScalarUDFImpl for Distance {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        match call.arg_fields {
            [a, b, rest @ ..]
                if rest.len() <= 1
                    && are_geometries([a, b], call.scalar_arguments.get(2).copied()) =>
            {
                usual_metric([a, b], rest.is_empty())?;
            }
            fields => drop(
                self.return_type(&Vec::from_iter(fields.iter().map(|it| it.data_type().clone())))?,
            ),
        }
        Ok(Arc::new(Field::new(self.0, DataType::Float64, true)))
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let takes = |(at, data_type): (usize, &DataType)| match data_type {
            DataType::Null => true,
            DataType::Dictionary(_, values) => at == 2 && values.is_string(),
            _ if at == 2 => data_type.is_string(),
            _ => {
                is_vector(data_type)
                    || is_sparse(data_type)
                    || (types.len() == 3
                        && holds_bits(&Field::new("", data_type.clone(), true), Metric::Hamming))
            }
        };
        if !(2..=3).contains(&types.len()) || !types.iter().enumerate().all(takes) {
            return plan_err!(
                "distance takes two lists of numbers, sparse vectors or geometries and, if not euclidean, a metric, as in distance([lon, lat], [2.35, 48.86], 'haversine')."
            );
        }
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // A constant stays one row long, so that a wide query vector is not repeated.
        let array = |value: &ColumnarValue| match value {
            ColumnarValue::Array(array) => Ok(array.clone()),
            ColumnarValue::Scalar(constant) => constant.to_array(),
        };
        let arrays = call.args.iter().map(array).collect::<Result<Vec<_>>>()?;
        if arrays.iter().any(|array| array.data_type().is_null()) {
            return Ok(ColumnarValue::Array(Arc::new(Float64Array::new_null(call.number_rows))));
        }
        let constant = call
            .args
            .get(2)
            .map(|it| if let ColumnarValue::Scalar(name) = it { Some(name) } else { None });
        if are_geometries([&call.arg_fields[0], &call.arg_fields[1]], constant) {
            let metric = arrays.get(2).map(|names| cast(names, &DataType::Utf8)).transpose()?;
            let metric = |row: usize| match metric
                .as_ref()
                .map(|names| (names.as_string::<i32>(), row % names.len()))
            {
                None => Ok(Some(None)),
                Some((names, row)) => names
                    .is_valid(row)
                    .then(|| metric_named(names.value(row)).map(Some))
                    .transpose(),
            };
            return distances(&call, [&arrays[0], &arrays[1]], metric)
                .map(|it| ColumnarValue::Array(Arc::new(it)));
        }
        let vocabulary = Vocabulary::of(call.arg_fields.iter().map(AsRef::as_ref));
        vocabulary.check("distance", "the two vectors")?;
        // Only the metric tells whether a list of bytes holds numbers or bits.
        let (numbers, bits) = (OnceCell::new(), OnceCell::new());
        let are_sparse = arrays[..2].iter().all(|array| is_sparse(array.data_type()));
        let names = arrays.get(2).map(|names| cast(names, &DataType::Utf8)).transpose()?;
        let distance = |row: usize| {
            let metric =
                match names.as_ref().map(|names| (names.as_string::<i32>(), row % names.len())) {
                    None => Metric::Euclidean,
                    Some((names, row)) if names.is_null(row) => return Ok(None),
                    Some((names, row)) => metric_named(names.value(row))?,
                };
            if metric.counts_bits() && !(are_sparse && metric == Metric::Jaccard) {
                return between_bits(
                    &arrays,
                    both(&bits, |at| bit_columns(&arrays[at], metric))?,
                    row,
                    metric,
                );
            }
            let [a, b] = both(&numbers, |at| Vectors::new(&arrays[at]))?;
            let (Some(a), Some(b)) = (a.row(row)?, b.row(row)?) else { return Ok(None) };
            if a.dims() != b.dims() {
                return exec_err!(
                    "distance: one vector has {} dimensions, and the other {}.",
                    a.dims(),
                    b.dims()
                );
            }
            if let (Row::Dense(a), Row::Dense(b)) = (&a, &b) {
                check_dims(metric, a.len())
                    .map_err(|why| exec_datafusion_err!("distance: {why}."))?;
                return between(a, b, metric);
            }
            if metric == Metric::Haversine {
                return exec_err!("distance: haversine takes lists, not sparse vectors.");
            }
            if let (Metric::Jaccard, Row::Sparse(_, a), Row::Sparse(_, b)) = (metric, &a, &b) {
                let [a, b] =
                    [a, b].map(|entries| Vec::from_iter(entries.iter().filter(|(_, x)| *x != 0.0)));
                let shared = a
                    .iter()
                    .filter(|own| b.binary_search_by_key(&own.0, |it| it.0).is_ok())
                    .count();
                let is_usable = a.iter().chain(&b).all(|(_, x)| x.is_finite());
                return Ok(is_usable
                    .then(|| metric.of_bits(shared as u32, (a.len() + b.len() - shared) as u32)));
            }
            let [a, b] = on_used_axes([a, b]);
            between(&a, &b, metric)
        };
        let distances = (0..call.number_rows).map(distance).collect::<Result<Float64Array>>()?;
        Ok(ColumnarValue::Array(Arc::new(distances)))
    }
}

/// The two arguments in one form, made when it is first needed.
fn both<T>(made: &OnceCell<[T; 2]>, make: impl Fn(usize) -> Result<T>) -> Result<&[T; 2]> {
    match made.get() {
        Some(both) => Ok(both),
        None => {
            let both = [make(0)?, make(1)?];
            Ok(made.get_or_init(|| both))
        }
    }
}

fn bit_columns(array: &ArrayRef, metric: Metric) -> Result<BitColumns> {
    match holds_bits(&Field::new("", array.data_type().clone(), true), metric) {
        true => BitColumns::new(std::slice::from_ref(array)),
        false => exec_err!(
            "distance: {} takes {BIT_FORMS}, not {}.",
            metric_name(metric),
            array.data_type()
        ),
    }
}

fn between_bits(
    arrays: &[ArrayRef],
    columns: &[BitColumns; 2],
    row: usize,
    metric: Metric,
) -> Result<Option<f64>> {
    let read = |at: usize| {
        let mut bytes = Vec::new();
        let count = columns[at].read(row % arrays[at].len(), &mut bytes);
        let count = count.map_err(|value| {
            exec_datafusion_err!("distance: a value is {value}, but {NOT_64_BITS}.")
        })?;
        Result::<_>::Ok(count.map(|count| (count, Vec::from_iter(words(&bytes).map(f64::from)))))
    };
    let (Some((bits, a)), Some((others, b))) = (read(0)?, read(1)?) else { return Ok(None) };
    if bits != others {
        return exec_err!("distance: one value has {bits} bits, and the other {others}.");
    }
    check_dims(metric, bits).map_err(|why| exec_datafusion_err!("distance: {why}."))?;
    Ok(Some(metric.distance(&a, &b)))
}

fn metric_named(name: &str) -> Result<Metric> {
    match METRICS.iter().position(|known| known.eq_ignore_ascii_case(name)) {
        Some(at) => Ok(Metric::ALL[at]),
        None => exec_err!(
            "distance: metric cannot be '{name}'. It must be {}.",
            Kind::Choice(&METRICS).allowed()
        ),
    }
}

/// None if either vector is unusable.
fn between(a: &[f64], b: &[f64], metric: Metric) -> Result<Option<f64>> {
    if !a.iter().chain(b).all(|x| x.is_finite()) {
        return Ok(None);
    }
    if let Some(x) = a.iter().chain(b).find(|x| x.abs() > MAX_MAGNITUDE) {
        return exec_err!(
            "distance: a vector holds {x:e}. Distances overflow beyond a magnitude of {MAX_MAGNITUDE:e}."
        );
    }
    if metric == Metric::Haversine {
        for place in [a, b] {
            sphere::check(place[0], place[1]).map_err(|(axis, why)| {
                exec_datafusion_err!("distance: a vector holds {}, but {why}.", place[axis])
            })?;
        }
    }
    Ok(metric.embed(a).zip(metric.embed(b)).map(|(a, b)| metric.distance(&a, &b)))
}

enum Row<'a> {
    Dense(&'a [f64]),
    Sparse(usize, Vec<(u32, f64)>),
}

impl Row<'_> {
    fn dims(&self) -> usize {
        match self {
            Self::Dense(values) => values.len(),
            Self::Sparse(size, _) => *size,
        }
    }
}

/// Leaves out the axes that neither row lists, which add nothing to any distance.
fn on_used_axes(rows: [Row; 2]) -> [Vec<f64>; 2] {
    let [a, b]: [(Vec<_>, Vec<_>); 2] = rows.map(|row| match row {
        Row::Dense(values) => (0..).zip(values.iter().copied()).unzip(),
        Row::Sparse(_, entries) => entries.into_iter().unzip(),
    });
    let ([a, b], mut used) =
        ([&a, &b].map(|(axes, values)| SparseRow { axes, values }), (Vec::new(), Vec::new()));
    a.beside(b, |_, a, b| used.extend([(a, b)]));
    used.into()
}

enum Vectors {
    /// With NaN for NULL.
    Dense(LargeListArray, Vec<f64>),
    Sparse(Box<SparseColumn>),
}

impl Vectors {
    fn new(column: &ArrayRef) -> Result<Self> {
        if !is_vector(column.data_type()) && !is_sparse(column.data_type()) {
            return exec_err!(
                "distance: {} holds bits, which only hamming and jaccard compare.",
                column.data_type()
            );
        } else if let Some(why) = why_inexact(column)? {
            return exec_err!("distance: a vector {why}.");
        }
        if is_sparse(column.data_type()) {
            return Ok(Self::Sparse(Box::new(SparseColumn::new(column)?)));
        }
        let lists = as_lists(column)?;
        let offsets = lists.offsets();
        let own =
            lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize);
        let values = cast(&own, &DataType::Float64)?;
        let values =
            values.as_primitive::<Float64Type>().iter().map(|x| x.unwrap_or(f64::NAN)).collect();
        Ok(Self::Dense(lists, values))
    }

    fn row(&self, row: usize) -> Result<Option<Row<'_>>> {
        match self {
            Self::Dense(lists, values) => {
                let (row, offsets) = (row % lists.len(), lists.offsets());
                let position = |row: usize| (offsets[row] - offsets[0]) as usize;
                Ok(lists
                    .is_valid(row)
                    .then(|| Row::Dense(&values[position(row)..position(row + 1)])))
            }
            Self::Sparse(column) => {
                let mut entries = Vec::new();
                let size = column.read(row % column.rows(), &mut entries);
                let size = size
                    .map_err(|why| exec_datafusion_err!("distance: in a sparse vector, {why}."))?;
                Ok(size.map(|size| Row::Sparse(size, entries)))
            }
        }
    }
}

/// Whether it is `distance`, under either name.
pub fn is_distance(function: &ScalarUDF) -> bool {
    (&**function.inner() as &dyn std::any::Any).is::<Distance>()
}
