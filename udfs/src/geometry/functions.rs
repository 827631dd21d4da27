//! The scalar functions that lead into and out of geometries, under PostGIS's names.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float64Array, LargeStringArray, RecordBatch,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use datafusion::common::{Result, exec_err, internal_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use pknn_kernels::shapes::{Edges, Mass, Outline};
use serde_json::json;
use wkb::reader::Wkb;

use super::placing::check_degrees;
use super::{
    Crs, Geometries, Malformed, WkbWriter, encoding, has_great_circles, is_geometry, is_in_degrees,
    is_marked, mark_geometry, point_coordinates, text, wkb_like,
};
use crate::value_type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Point,
    FromText,
    X,
    Y,
    Centroid,
    AsText,
    /// What `COPY` writes to Parquet.
    AsWkb,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(&'static str, Operation, Signature);

fn function(name: &'static str, operation: Operation) -> ScalarUDF {
    Function(name, operation, Signature::variadic_any(Volatility::Immutable)).into()
}

pub(crate) fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    use Operation::*;
    let all = [
        ("st_point", Point),
        ("st_geomfromtext", FromText),
        ("st_x", X),
        ("st_y", Y),
        ("st_centroid", Centroid),
        ("st_astext", AsText),
        ("pknn_as_wkb", AsWkb),
    ];
    all.map(|(name, operation)| Arc::new(function(name, operation))).into()
}

pub fn as_text(geometry: Expr) -> Expr {
    function("st_astext", Operation::AsText).call(vec![geometry])
}

pub fn as_wkb(geometry: Expr) -> Expr {
    function("pknn_as_wkb", Operation::AsWkb).call(vec![geometry])
}

/// The same rows, with WKT for each column that is marked as a geometry.
pub fn with_geometries_as_text(batch: RecordBatch) -> Result<RecordBatch> {
    if !batch.schema_ref().fields().iter().any(|field| is_marked(field)) {
        return Ok(batch);
    }
    let convert = |(field, column): (&FieldRef, &ArrayRef)| match is_marked(field) {
        true => Ok((
            Arc::new(Field::new(field.name(), DataType::LargeUtf8, true)),
            texts(field.name(), column, field)?,
        )),
        false => Ok((field.clone(), column.clone())),
    };
    let (fields, columns): (Vec<_>, _) = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(batch.columns())
        .map(convert)
        .collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

pub(super) fn check_is_geometry(function: &str, field: &Field) -> Result<()> {
    let kind = value_type(field);
    match is_geometry(field) || kind.is_binary() || kind.is_null() {
        true => Ok(()),
        false => plan_err!(
            "{function} takes a geometry, not {kind}. Make one with st_point or st_geomfromtext."
        ),
    }
}

pub(super) fn edges_of(field: &Field) -> Edges {
    match () {
        () if has_great_circles(field) => Edges::GreatCircles,
        () if is_in_degrees(field) => Edges::Graticular,
        () => Edges::Planar,
    }
}

pub(super) fn check_on_globe(function: &str, outline: &mut Outline, edges: Edges) -> Result<()> {
    check_degrees(outline, edges)
        .or_else(|why| exec_err!("{function}: a geometry is not in degrees, since {why}."))
}

fn each<T, A: FromIterator<Option<T>>>(
    name: &str,
    column: &dyn Array,
    field: &Field,
    make: impl Fn(&Wkb) -> Result<T, String>,
) -> Result<A> {
    let mut geometries = Geometries::new(column, encoding(field))?;
    let row = |row| geometries.wkb(row)?.map(|it| make(&it).map_err(Malformed)).transpose();
    (0..column.len()).map(row).collect::<Result<_, _>>().map_err(|it| it.in_call_of(name))
}

fn texts(name: &str, column: &dyn Array, field: &Field) -> Result<ArrayRef> {
    Ok(Arc::new(each::<_, LargeStringArray>(name, column, field, text::from_wkb)?))
}

impl Function {
    /// The result of a constructor whose CRS, if any, is argument number `at`.
    fn constructed(&self, call: &ReturnFieldArgs, at: usize) -> Result<Field> {
        let given = call
            .scalar_arguments
            .get(at)
            .map(|it| it.filter(|it| !it.is_null()).map(ToString::to_string));
        let details = match given.as_ref().map(|text| text.as_deref().map(Crs::of_text)) {
            None | Some(Some(None)) => json!({}),
            Some(Some(Some(crs))) if given.iter().flatten().all(|it| it.parse::<u32>().is_ok()) => {
                json!({"crs": crs.to_string()})
            }
            Some(Some(Some(_))) => json!({"crs": given}),
            Some(None) => {
                return plan_err!(
                    "{}: the CRS must be a constant, such as 4326 or 'EPSG:32631'.",
                    self.0
                );
            }
        };
        Ok(mark_geometry(Field::new(self.0, DataType::Binary, true), "wkb", details.to_string()))
    }

    fn coordinates(&self, column: &dyn Array, field: &Field, axis: usize) -> Result<ArrayRef> {
        let points = point_coordinates(column, encoding(field), |_, shape| {
            let kind = shape.map_err(|it| it.in_call_of(self.0))?.0;
            exec_err!(
                "{}: a geometry is a {kind:?}, not a point. Take its st_centroid first.",
                self.0
            )
        })?;
        Ok(Arc::new(Float64Array::from_iter(
            points.iter().map(|it| Some(it[axis]).filter(|x| !x.is_nan())),
        )))
    }

    fn centroids(&self, column: &dyn Array, field: &Field) -> Result<BinaryArray> {
        let (mut geometries, mut outline, edges) =
            (Geometries::new(column, encoding(field))?, Outline::default(), edges_of(field));
        let centroid = |row| {
            let (read, mut mass) = (
                geometries.read(row, &mut outline).map_err(|it| it.in_call_of(self.0))?,
                Mass::default(),
            );
            if outline.is_usable() {
                check_on_globe(self.0, &mut outline, edges)?;
                mass.add(&outline, edges);
            }
            let center =
                if let [only] = outline.vertices[..] { Some(only) } else { mass.center(edges) };
            Ok(read.map(|_| WkbWriter::point(center.unwrap_or([f64::NAN; 2]))))
        };
        (0..column.len()).map(centroid).collect()
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.2
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} gives a field", self.0)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_number =
            |field: &FieldRef| value_type(field).is_numeric() || field.data_type().is_null();
        let is_text =
            |field: &FieldRef| value_type(field).is_string() || field.data_type().is_null();
        Ok(Arc::new(match (self.1, call.arg_fields) {
            (Operation::Point, [x, y] | [x, y, _]) if is_number(x) && is_number(y) => {
                self.constructed(&call, 2)?
            }
            (Operation::Point, _) => {
                return plan_err!(
                    "st_point takes two numbers and perhaps a CRS, as in st_point(lon, lat, 4326)."
                );
            }
            (Operation::FromText, [text] | [text, _]) if is_text(text) => {
                self.constructed(&call, 1)?
            }
            (Operation::FromText, _) => {
                return plan_err!(
                    "st_geomfromtext takes WKT and perhaps a CRS, as in st_geomfromtext('LINESTRING(0 0, 1 1)', 4326)."
                );
            }
            (operation, [geometry]) => {
                check_is_geometry(self.0, geometry)?;
                match operation {
                    Operation::X | Operation::Y => Field::new(self.0, DataType::Float64, true),
                    Operation::AsText => Field::new(self.0, DataType::LargeUtf8, true),
                    _ => wkb_like(self.0, geometry),
                }
            }
            _ => return plan_err!("{} takes one geometry.", self.0),
        }))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (column, field) = (&call.args[0].to_array(call.number_rows)?, &call.arg_fields[0]);
        Ok(ColumnarValue::Array(match self.1 {
            Operation::Point => {
                let [x, y] = [
                    cast(column, &DataType::Float64)?,
                    cast(&call.args[1].to_array(call.number_rows)?, &DataType::Float64)?,
                ];
                let places =
                    x.as_primitive::<Float64Type>().iter().zip(y.as_primitive::<Float64Type>());
                Arc::new(BinaryArray::from_iter(
                    places.map(|(x, y)| Some(WkbWriter::point([x?, y?]))),
                ))
            }
            Operation::FromText | Operation::AsWkb => {
                Arc::new(each::<_, BinaryArray>(self.0, column, field, |it| Ok(it.buf().to_vec()))?)
            }
            Operation::X => self.coordinates(column, field, 0)?,
            Operation::Y => self.coordinates(column, field, 1)?,
            Operation::Centroid => Arc::new(self.centroids(column, field)?),
            Operation::AsText => texts(self.0, column, field)?,
        }))
    }
}
