//! The coordinates of point geometries.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use geo_traits::{CoordTrait, Dimensions, GeometryTrait, GeometryType, PointTrait};
use pknn_udfs::{as_lists, item_of};

use crate::common::numbers;

const NOWHERE: [f64; 3] = [f64::NAN; 3];

/// Each row's x, y and z. What a row lacks is NaN, as all three are for a NULL or an empty point.
/// `refuse` is given a row that is no point, and what it is instead.
pub(crate) fn point_coordinates(
    column: &dyn Array,
    refuse: impl Fn(usize, String) -> Result<[f64; 3]>,
) -> Result<Vec<[f64; 3]>> {
    if let Some(points) = column.as_struct_opt() {
        let axis = |name| match points.column_by_name(name).filter(|it| it.data_type().is_numeric())
        {
            Some(axis) => numbers::<Float64Type>(axis, f64::NAN),
            None => Ok(vec![f64::NAN; points.len()].into()),
        };
        let (xs, ys, zs) = (axis("x")?, axis("y")?, axis("z")?);
        let point = |row| if points.is_valid(row) { [xs[row], ys[row], zs[row]] } else { NOWHERE };
        return Ok((0..points.len()).map(point).collect());
    }
    if let Some(item) = item_of(column.data_type()) {
        let lists = as_lists(column)?;
        let (first, last) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
        let values = numbers::<Float64Type>(&lists.values().slice(first, last - first), f64::NAN)?;
        let ranges = lists.offsets().array_windows().map(|ends| ends.map(|at| at as usize - first));
        let point = |(row, [start, end]): (usize, [usize; 2])| match values[start..end] {
            _ if lists.is_null(row) => Ok(NOWHERE),
            [x, y, z] | [x, y, z, _] if item.name() != "xym" => Ok([x, y, z]),
            [x, y] | [x, y, _] => Ok([x, y, f64::NAN]),
            _ => refuse(row, format!("a list of {} numbers", end - start)),
        };
        return ranges.enumerate().map(point).collect();
    }
    let column = cast(column, &DataType::BinaryView)?;
    let point = |(row, bytes): (usize, Option<&[u8]>)| {
        let Some(bytes) = bytes else { return Ok(NOWHERE) };
        if let Some(shape) = other_shape(bytes) {
            return refuse(row, format!("a {shape}"));
        }
        match wkb::reader::read_wkb(bytes).as_ref().map(|it| it.as_type()) {
            Ok(GeometryType::Point(point)) => Ok(point.coord().map_or(NOWHERE, |it| {
                let has_z = matches!(it.dim(), Dimensions::Xyz | Dimensions::Xyzm);
                [it.x(), it.y(), it.nth(2).filter(|_| has_z).unwrap_or(f64::NAN)]
            })),
            _ => refuse(row, "not WKB".into()),
        }
    };
    column.as_binary_view().iter().enumerate().map(point).collect()
}

/// By its header alone, since the reader trusts a shape's counts and its depth.
fn other_shape(wkb: &[u8]) -> Option<&'static str> {
    const SHAPES: [&str; 6] = [
        "LineString",
        "Polygon",
        "MultiPoint",
        "MultiLineString",
        "MultiPolygon",
        "GeometryCollection",
    ];
    let lowest = match *wkb {
        [0, _, _, _, lowest, ..] | [1, lowest, _, _, _, ..] => lowest,
        _ => return None,
    };
    // What a z, an m or an SRID adds to the code is a multiple of 8.
    SHAPES.get(usize::from(lowest % 8).checked_sub(2)?).copied()
}
