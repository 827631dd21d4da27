//! A group's centre and outline.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use pknn_kernels::shapes::{Edges, Mass, Outline, convex_hull};

use super::functions::{check_is_geometry, edges_of};
use super::{Geometries, Kind, WkbWriter, encoding, mark_geometry, wkb_like};

const CENTROID: &str = "st_centroid_agg";
const HULL: &str = "st_convexhull_agg";

pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    [CENTROID, HULL]
        .map(|name| Arc::new(Aggregate(name, Signature::any(1, Volatility::Immutable)).into()))
        .into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate(&'static str, Signature);

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        let [geometry] = fields else { return internal_err!("{} takes one geometry", self.0) };
        check_is_geometry(self.0, geometry)?;
        let field = wkb_like(self.0, geometry);
        Ok(Arc::new(match edges_of(geometry) {
            // A hull's edges are straight in longitude and latitude.
            Edges::GreatCircles if self.0 == HULL => {
                let crs = super::crs_of(geometry).map_or("OGC:CRS84".into(), |it| it.to_string());
                mark_geometry(field, "wkb", serde_json::json!({"crs": crs}).to_string())
            }
            _ => field,
        }))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new_list(
            format!("{}[numbers]", call.name),
            Field::new_list_field(DataType::Float64, true),
            true,
        ))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let field = call.expr_fields[0].clone();
        let summary = if self.0 == CENTROID {
            Summary::Mass(Mass::default())
        } else {
            Summary::Corners(Vec::new(), 0)
        };
        Ok(Box::new(Gathering { function: self.0, edges: edges_of(&field), field, summary }))
    }
}

#[derive(Debug)]
enum Summary {
    Mass(Mass),
    /// With how many there were when the inner ones were last dropped.
    Corners(Vec<[f64; 2]>, usize),
}

#[derive(Debug)]
struct Gathering {
    function: &'static str,
    field: FieldRef,
    edges: Edges,
    summary: Summary,
}

/// The hull of some points and, in degrees, that with longitudes from 0 to 360.
fn hulls(points: &[[f64; 2]], edges: Edges) -> Vec<Vec<[f64; 2]>> {
    let turns = if edges == Edges::Planar { &[false][..] } else { &[false, true] };
    let hull = |&is_turned: &bool| {
        let mut corners = Vec::from_iter(
            points.iter().map(|&[x, y]| [if is_turned && x < 0.0 { x + 360.0 } else { x }, y]),
        );
        convex_hull(&mut corners);
        corners
    };
    turns.iter().map(hull).collect()
}

impl Gathering {
    fn add_corners(&mut self, more: &[[f64; 2]]) {
        let Summary::Corners(points, kept) = &mut self.summary else { return };
        points.extend_from_slice(more);
        if points.len() > 2 * *kept + 256 {
            // Each side of the prime meridian by itself, so that either cut of the globe can still be taken.
            let (mut west, mut east): (Vec<_>, Vec<_>) = points.iter().partition(|it| it[0] < 0.0);
            convex_hull(&mut west);
            convex_hull(&mut east);
            *points = [west, east].concat();
            *kept = points.len();
        }
    }
}

impl Accumulator for Gathering {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (mut geometries, mut outline) =
            (Geometries::new(&columns[0], encoding(&self.field))?, Outline::default());
        for row in 0..columns[0].len() {
            geometries.read(row, &mut outline).map_err(|it| it.in_call_of(self.function))?;
            match &mut self.summary {
                _ if !outline.is_usable() => {}
                Summary::Mass(mass) => mass.add(&outline, self.edges),
                Summary::Corners(..) => self.add_corners(&outline.vertices),
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let numbers = match &self.summary {
            Summary::Mass(mass) => mass.0.as_flattened(),
            Summary::Corners(points, _) => points.as_flattened(),
        };
        let list = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(
            numbers.iter().copied().map(Some),
        )]);
        Ok(vec![ScalarValue::List(Arc::new(list))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for numbers in states[0].as_list::<i32>().iter().flatten() {
            let numbers = numbers.as_primitive::<Float64Type>().values();
            match &mut self.summary {
                Summary::Mass(mass) => mass
                    .0
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(numbers)
                    .for_each(|(sum, more)| *sum += more),
                Summary::Corners(..) => self.add_corners(numbers.as_chunks().0),
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let points = match &self.summary {
            Summary::Mass(mass) => {
                return Ok(ScalarValue::Binary(mass.center(self.edges).map(WkbWriter::point)));
            }
            Summary::Corners(points, _) => points,
        };
        let width = |corners: &Vec<[f64; 2]>| {
            corners.iter().map(|it| it[0] - corners[0][0]).fold(0.0, f64::max)
        };
        // Only a cut that spares the date line is narrower by more than rounding.
        let corners = hulls(points, self.edges)
            .into_iter()
            .reduce(|a, b| if width(&b) < width(&a) - 1e-6 { b } else { a });
        let (mut corners, mut wkb) = (corners.unwrap_or_default(), WkbWriter::default());
        match corners[..] {
            [] => return Ok(ScalarValue::Binary(None)),
            [_] => wkb.header(Kind::Point, [false; 2]),
            [_, _] => wkb.header(Kind::LineString, [false; 2]),
            [first, ..] => {
                wkb.header(Kind::Polygon, [false; 2]);
                wkb.count(1);
                corners.push(first);
            }
        }
        if corners.len() > 1 {
            wkb.count(corners.len());
        }
        wkb.numbers(corners.into_flattened());
        Ok(ScalarValue::Binary(Some(wkb.0)))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + if let Summary::Corners(points, _) = &self.summary {
                points.capacity() * size_of::<[f64; 2]>()
            } else {
                0
            }
    }
}
