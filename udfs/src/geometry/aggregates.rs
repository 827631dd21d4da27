//! A group's centre and outline.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use pknn_kernels::shapes::{Corners, Edges, Mass, Outline};

use super::functions::{check_is_geometry, check_on_globe, edges_of};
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
            Summary::Corners(Corners::default())
        };
        Ok(Box::new(Gathering { function: self.0, edges: edges_of(&field), field, summary }))
    }
}

#[derive(Debug)]
enum Summary {
    Mass(Mass),
    Corners(Corners),
}

#[derive(Debug)]
struct Gathering {
    function: &'static str,
    field: FieldRef,
    edges: Edges,
    summary: Summary,
}

impl Accumulator for Gathering {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (mut geometries, mut outline) =
            (Geometries::new(&columns[0], encoding(&self.field))?, Outline::default());
        for row in 0..columns[0].len() {
            geometries.read(row, &mut outline).map_err(|it| it.in_call_of(self.function))?;
            if !outline.is_usable() {
                continue;
            }
            check_on_globe(self.function, &mut outline, self.edges)?;
            match &mut self.summary {
                Summary::Mass(mass) => mass.add(&outline, self.edges),
                Summary::Corners(corners) => corners.add(&outline, self.edges),
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let numbers = match &self.summary {
            Summary::Mass(mass) => mass.0.concat(),
            Summary::Corners(corners) => corners.to_numbers(),
        };
        let list = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(
            numbers.into_iter().map(Some),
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
                Summary::Corners(corners) => corners.merge(numbers),
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut corners = match &self.summary {
            Summary::Mass(mass) => {
                return Ok(ScalarValue::Binary(mass.center(self.edges).map(WkbWriter::point)));
            }
            Summary::Corners(corners) => corners.hull(self.edges),
        };
        let mut wkb = WkbWriter::default();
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
            + if let Summary::Corners(corners) = &self.summary { corners.bytes() } else { 0 }
    }
}
