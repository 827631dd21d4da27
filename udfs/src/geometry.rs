//! Geometry columns, which carry GeoArrow's marks in their metadata.

use arrow::datatypes::{DataType, Field};
use serde_json::Value;

use crate::columns::value_type;

const NAME: &str = "ARROW:extension:name";
const DETAILS: &str = "ARROW:extension:metadata";
const FAMILY: &str = "geoarrow.";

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
    is_marked(field) || has_x_and_y(field)
}

fn has_x_and_y(field: &Field) -> bool {
    let DataType::Struct(fields) = field.data_type() else { return false };
    ["x", "y"]
        .iter()
        .all(|name| fields.find(name).is_some_and(|(_, it)| it.data_type().is_numeric()))
}

pub(crate) fn may_hold_points(field: &Field) -> bool {
    has_x_and_y(field) || value_type(field).is_binary()
}

fn details(field: &Field) -> Value {
    let text = field.metadata().get(DETAILS).filter(|_| is_marked(field));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Whether its lines follow the globe.
pub(crate) fn is_geography(field: &Field) -> bool {
    details(field)["edges"].as_str().is_some_and(|edges| edges != "planar")
}

pub fn is_in_degrees(field: &Field) -> bool {
    let crs = &details(field)["crs"];
    is_geography(field)
        || crs == "OGC:CRS84"
        || crs == "EPSG:4326"
        || crs["type"] == "GeographicCRS"
}
