//! The coordinates of point geometries.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use geo_traits::{CoordTrait, GeometryTrait, GeometryType, PointTrait};

use super::numbers;

/// Each row's x and y, which are NaN for a NULL or an empty point. `refuse` is given a row that is
/// no point, and what it is instead.
pub(crate) fn coordinates(
    column: &dyn Array,
    refuse: impl Fn(usize, String) -> Result<[f64; 2]>,
) -> Result<Vec<[f64; 2]>> {
    const NOWHERE: [f64; 2] = [f64::NAN; 2];
    if let Some(points) = column.as_struct_opt() {
        let axis = |name| {
            numbers::<Float64Type>(points.column_by_name(name).map_or(column, |it| it), f64::NAN)
        };
        let (xs, ys) = (axis("x")?, axis("y")?);
        return Ok((0..points.len())
            .map(|row| if points.is_valid(row) { [xs[row], ys[row]] } else { NOWHERE })
            .collect());
    }
    let column = cast(column, &DataType::BinaryView)?;
    let point = |(row, bytes): (usize, Option<&[u8]>)| match bytes.map(wkb::reader::read_wkb) {
        None => Ok(NOWHERE),
        Some(Err(_)) => refuse(row, "not WKB".into()),
        Some(Ok(geometry)) => match geometry.as_type() {
            GeometryType::Point(point) => Ok(point.coord().map_or(NOWHERE, |it| [it.x(), it.y()])),
            _ => refuse(row, format!("a {:?}", geometry.geometry_type())),
        },
    };
    column.as_binary_view().iter().enumerate().map(point).collect()
}
