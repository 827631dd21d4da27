//! Geometry columns, which carry GeoArrow's marks in their metadata.

use arrow::datatypes::{DataType, Field, Fields};
use serde_json::{Value, json};

use super::Crs;
use crate::columns::value_type;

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
pub fn encoding(field: &Field) -> Option<&str> {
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

pub(crate) fn may_hold_shapes(field: &Field) -> bool {
    let kind = value_type(field);
    kind.is_binary() || kind.is_string() || encoding(field).is_some_and(|it| it != "point")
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

/// Whether it is a geography, whose lines follow the globe.
pub fn has_great_circles(field: &Field) -> bool {
    details(field)["edges"].as_str().is_some_and(|edges| edges != "planar")
}

/// Whether it is a geography, or has a geographic CRS.
pub fn is_in_degrees(field: &Field) -> bool {
    has_great_circles(field) || crs_of(field).is_some_and(|crs| crs.is_in_degrees())
}

/// Fails with both systems, if the columns name different ones.
pub fn check_same_crs(a: &Field, b: &Field) -> Result<(), [String; 2]> {
    match (crs_of(a), crs_of(b)) {
        (Some(a), Some(b)) if !a.is_same_as(&b) => Err([a.to_string(), b.to_string()]),
        _ => Ok(()),
    }
}

/// A column of WKB with the CRS and edges of another.
pub(crate) fn wkb_like(name: &str, other: &Field) -> Field {
    let details = Some(details(other)).filter(Value::is_object).unwrap_or(json!({}));
    mark_geometry(Field::new(name, DataType::Binary, true), "wkb", details.to_string())
}

/// The value of GeoParquet 1.1's key `geo`, if any of the `fields` is a geometry in WKB.
pub fn geoparquet_metadata(fields: &Fields) -> Option<String> {
    let geometries = Vec::from_iter(fields.iter().filter(|field| encoding(field) == Some("wkb")));
    let describe = |field: &Field| {
        let mut column = json!({"encoding": "WKB", "geometry_types": [], "edges": "planar"});
        // A column that names none is in OGC:CRS84, and null says that it is unknown.
        match (&details(field)["crs"], crs_of(field)) {
            (definition @ Value::Object(_), _) => column["crs"] = definition.clone(),
            (_, Some(crs)) if crs.is_wgs_84() => {}
            (given, Some(crs)) => column["crs"] = crs.projjson(given),
            (_, None) if has_great_circles(field) => {}
            (_, None) => column["crs"] = Value::Null,
        }
        if has_great_circles(field) {
            column["edges"] = "spherical".into();
        }
        column
    };
    let primary =
        geometries.iter().find(|field| field.name() == "geometry").or(geometries.first())?.name();
    let columns =
        Value::from_iter(geometries.iter().map(|field| (field.name().clone(), describe(field))));
    Some(json!({"version": "1.1.0", "primary_column": primary, "columns": columns}).to_string())
}
