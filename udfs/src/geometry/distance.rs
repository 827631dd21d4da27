//! `distance` of two geometries.

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::Field;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::ScalarFunctionArgs;
use pknn_kernels::Metric;
use pknn_kernels::shapes::{Outline, Shape};

use super::{
    Geometries, Placing, REPROJECT, check_same_crs, crs_of, encoding, has_great_circles,
    is_geometry, is_in_degrees,
};
use crate::value_type;

/// Of the arguments of `distance`, and its `metric` if it has one and that is constant. Plain bytes may also be bits.
pub fn are_geometries(fields: [&Field; 2], metric: Option<Option<&ScalarValue>>) -> bool {
    let is_flat_or_round =
        |name: &str| ["euclidean", "haversine"].iter().any(|it| it.eq_ignore_ascii_case(name));
    let takes_wkb = metric
        .is_none_or(|name| name.and_then(|it| it.try_as_str()?).is_some_and(is_flat_or_round));
    fields.iter().any(|field| is_geometry(field) || (takes_wkb && value_type(field).is_binary()))
}

/// Fails if they are in two systems or, where the metric `is_left_out`, if it cannot be told.
pub fn usual_metric(fields: [&Field; 2], is_left_out: bool) -> Result<Metric> {
    if let Err([a, b]) = check_same_crs(fields[0], fields[1]) {
        return plan_err!("distance: one geometry is in {a}, but the other is in {b}. {REPROJECT}");
    } else if is_left_out
        && fields.iter().any(|field| crs_of(field).is_some_and(|it| it.is_web_mercator()))
    {
        return plan_err!(
            "distance: the geometries are in Web Mercator (EPSG:3857), whose units stretch towards the poles.\nPass 'haversine' for true metres, or 'euclidean' for map units."
        );
    }
    Ok(if fields.into_iter().any(is_in_degrees) { Metric::Haversine } else { Metric::Euclidean })
}

/// One argument, which keeps its last row packed, since a join or a constant repeats it.
struct Argument<'a> {
    field: &'a Field,
    rows: usize,
    geometries: Geometries,
    last: Option<(Metric, Vec<u8>)>,
    outline: Outline,
    packed: Vec<f64>,
}

impl Argument<'_> {
    /// None if the row is unusable.
    fn shape(
        &mut self,
        row: usize,
        metric: Metric,
        is_web_mercator: bool,
    ) -> Result<Option<Shape<'_>>> {
        let is_constant = self.rows == 1 && self.last.as_ref().is_some_and(|it| it.0 == metric);
        if !is_constant {
            let row = row % self.rows;
            let Some(wkb) = self.geometries.wkb(row).map_err(|it| it.in_call_of("distance"))?
            else {
                return Ok(None);
            };
            if self.last.as_ref().is_none_or(|it| it.0 != metric || it.1 != wkb.buf()) {
                self.last = Some((metric, wkb.buf().into()));
                self.packed.clear();
                self.geometries
                    .read(row, &mut self.outline)
                    .map_err(|it| it.in_call_of("distance"))?;
                if self.outline.is_usable() {
                    let placing = Placing {
                        metric,
                        has_great_circles: has_great_circles(self.field),
                        is_web_mercator,
                    };
                    let packed = placing.pack(&mut self.outline, &mut self.packed);
                    packed.map_err(|why| {
                        exec_datafusion_err!(
                            "distance: a geometry cannot be measured, since {why}."
                        )
                    })?;
                }
            }
        }
        Ok((!self.packed.is_empty()).then(|| Shape::read(&self.packed)))
    }
}

/// `metric` gives a row's: none for NULL, or within that none if it is left out.
pub(crate) fn distances(
    call: &ScalarFunctionArgs,
    columns: [&ArrayRef; 2],
    metric: impl Fn(usize) -> Result<Option<Option<Metric>>>,
) -> Result<Float64Array> {
    let fields = [&*call.arg_fields[0], &*call.arg_fields[1]];
    let (usual, crs) = (usual_metric(fields, false)?, fields.into_iter().find_map(crs_of));
    let is_web_mercator = crs.as_ref().is_some_and(|it| it.is_web_mercator());
    let argument = |at: usize| -> Result<_> {
        let (field, rows) = (fields[at], columns[at].len());
        let geometries = Geometries::new(columns[at], encoding(field))?;
        Ok(Argument {
            field,
            rows,
            geometries,
            last: None,
            outline: Outline::default(),
            packed: Vec::new(),
        })
    };
    let (mut a, mut b) = (argument(0)?, argument(1)?);
    let distance = |row: usize| {
        let Some(metric) = metric(row)?.map(|it| it.unwrap_or(usual)) else { return Ok(None) };
        if let Some(crs) = crs
            .as_ref()
            .filter(|_| metric == Metric::Haversine && usual != metric && !is_web_mercator)
        {
            return exec_err!(
                "distance: haversine needs degrees, but the geometries are in {crs}. Leave it out for their own units."
            );
        }
        Ok(a.shape(row, metric, is_web_mercator)?
            .zip(b.shape(row, metric, is_web_mercator)?)
            .map(|(a, b)| a.distance(&b)))
    };
    (0..call.number_rows).map(distance).collect()
}
