//! Geometry columns, which carry GeoArrow's marks in their metadata.

use arrow::datatypes::{DataType, Field};
use serde_json::Value;

use crate::columns::value_type;
pub use crate::crs::Crs;

const NAME: &str = "ARROW:extension:name";
const DETAILS: &str = "ARROW:extension:metadata";
const FAMILY: &str = "geoarrow.";
/// Ends the error for points in two systems.
pub const REPROJECT: &str = "Reproject one of them first.";

pub fn mark_geometry(mut field: Field, encoding: &str, details: String) -> Field {
    let name = format!("{FAMILY}{}", encoding.to_lowercase());
    field.metadata_mut().extend([(NAME.into(), name), (DETAILS.into(), details)]);
    field
}

/// Such as `wkb`, `point` or `multipolygon`.
pub(crate) fn encoding(field: &Field) -> Option<&str> {
    field.metadata().get(NAME)?.strip_prefix(FAMILY)
}

pub fn is_marked(field: &Field) -> bool {
    encoding(field).is_some()
}

/// A struct of x and y is a point even without a mark.
pub fn is_geometry(field: &Field) -> bool {
    is_marked(field) || has_axes(field, &["x", "y"])
}

fn has_axes(field: &Field, axes: &[&str]) -> bool {
    let DataType::Struct(fields) = field.data_type() else { return false };
    axes.iter().all(|name| fields.find(name).is_some_and(|(_, it)| it.data_type().is_numeric()))
}

/// GeoArrow's other layout of a point: a list of its coordinates.
fn is_interleaved(field: &Field) -> bool {
    use DataType::{FixedSizeList, LargeList, List};
    encoding(field) == Some("point")
        && matches!(field.data_type(), FixedSizeList(..) | List(_) | LargeList(_))
}

pub(crate) fn may_hold_points(field: &Field) -> bool {
    has_axes(field, &["x", "y"]) || is_interleaved(field) || value_type(field).is_binary()
}

/// False if its type rules a z out.
pub(crate) fn may_have_z(field: &Field) -> bool {
    match field.data_type() {
        DataType::Struct(_) => has_axes(field, &["z"]),
        DataType::FixedSizeList(item, size) => *size > 2 && item.name() != "xym",
        _ => true,
    }
}

fn details(field: &Field) -> Value {
    let text = field.metadata().get(DETAILS).filter(|_| is_marked(field));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn crs_of(field: &Field) -> Option<Crs> {
    Crs::parse(&details(field)["crs"])
}

/// Whether it is a geography, whose lines follow the globe, or has a geographic CRS.
pub fn is_in_degrees(field: &Field) -> bool {
    details(field)["edges"].as_str().is_some_and(|edges| edges != "planar")
        || crs_of(field).is_some_and(|crs| crs.is_in_degrees())
}

/// Fails with both systems, if the columns name different ones.
pub fn check_same_crs(a: &Field, b: &Field) -> Result<(), [String; 2]> {
    match (crs_of(a), crs_of(b)) {
        (Some(a), Some(b)) if !a.is_same_as(&b) => Err([a.to_string(), b.to_string()]),
        _ => Ok(()),
    }
}
