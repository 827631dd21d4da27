//! What GeoParquet and pandas say of a whole table, moved onto its columns, where it survives a
//! subquery.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use pknn_udfs::geometry::{is_marked, mark_geometry};
use pknn_udfs::{mark_added, mark_almost_numeric, why_not_numeric};
use serde_json::{Value, json};

use crate::io::table_metadata;

/// GeoParquet's and Parquet's default.
const DEGREES: &str = "OGC:CRS84";

type Metadata = HashMap<String, String>;

fn read(metadata: &Metadata, key: &str) -> Value {
    metadata.get(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or(Value::Null)
}

pub(super) fn geometry(field: Field, encoding: &str, crs: Value, edges: &str) -> Field {
    let details =
        if edges == "planar" { json!({"crs": crs}) } else { json!({"crs": crs, "edges": edges}) };
    mark_geometry(field, encoding, details.to_string())
}

fn has_crs(field: &Field) -> bool {
    let details = field.extension_type_metadata().filter(|_| is_marked(field));
    details
        .and_then(|it| serde_json::from_str(it).ok())
        .is_some_and(|it: Value| !it["crs"].is_null())
}

/// Parquet's geometry types give a name, PROJJSON, or the key of PROJJSON in the file's `metadata`.
pub(super) fn parquet_crs(text: Option<&str>, metadata: &Metadata) -> Value {
    let text = text.unwrap_or(DEGREES);
    let stored = text.strip_prefix("projjson:").and_then(|key| metadata.get(key));
    let json = serde_json::from_str(stored.map_or(text, String::as_str)).ok();
    json.filter(Value::is_object).unwrap_or_else(|| text.into())
}

/// `index` becomes the last column.
pub(super) fn with_marks(schema: &Schema, index: Option<RangeIndex>) -> Schema {
    let (geo, pandas) = (read(schema.metadata(), "geo"), read(schema.metadata(), "pandas"));
    let mark = table_metadata::marker(schema);
    let fields = schema.fields().iter().map(|field| {
        let (mut field, column) = (Field::clone(field), &geo["columns"][field.name()]);
        mark(&mut field);
        // It numbers the column within its own file.
        field.metadata_mut().remove(PARQUET_FIELD_ID_META_KEY);
        let is_index = pandas["index_columns"]
            .as_array()
            .is_some_and(|names| names.iter().any(|name| name == field.name()));
        match column["encoding"].as_str() {
            Some(encoding) if !has_crs(&field) => {
                let crs = column.get("crs").cloned().unwrap_or(DEGREES.into());
                geometry(field, encoding, crs, column["edges"].as_str().unwrap_or("planar"))
            }
            _ if is_index => mark_added(field),
            // The stored advice was for the text file.
            _ if why_not_numeric(&field).is_some() => mark_almost_numeric(
                field,
                "it was written from text that was not all numbers. Use try_cast in a subquery"
                    .into(),
            ),
            _ => field,
        }
    });
    let index = index.map(|index| mark_added(Field::new(index.name, DataType::Int64, false)));
    Schema::new(fields.chain(index).collect::<Vec<_>>())
}

/// A named pandas index of evenly spaced integers, which is stored as metadata alone.
#[derive(Clone, Debug)]
pub(super) struct RangeIndex {
    pub name: String,
    pub start: i64,
    pub step: i64,
    pub rows: usize,
}

impl RangeIndex {
    /// It holds only if the file has its `rows`: other tools copy metadata while they filter.
    pub fn of(schema: &Schema) -> Option<Self> {
        let pandas = read(schema.metadata(), "pandas");
        let index = pandas["index_columns"].as_array()?.iter().find(|it| it["kind"] == "range")?;
        let name = index["name"].as_str().filter(|name| schema.index_of(name).is_err())?;
        let [start, stop, step] = ["start", "stop", "step"].map(|key| index[key].as_i64());
        let (start, step) = (start?, step.filter(|&step| step != 0)?);
        let span = stop?.checked_sub(start)?.checked_mul(step.signum())?.max(0);
        let rows = usize::try_from(span.unsigned_abs().div_ceil(step.unsigned_abs())).ok()?;
        Some(Self { name: name.into(), start, step, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crs_is_found_wherever_a_writer_puts_it() {
        let metadata: Metadata = [
            ("geo", r#"{"columns": {"g": {"encoding": "WKB", "crs": "EPSG:32631"}}}"#),
            ("key", r#"{"name": "x"}"#),
        ]
        .map(|(key, value)| (key.into(), value.into()))
        .into();
        for text in ["projjson:key", r#"{"name": "x"}"#] {
            assert_eq!(parquet_crs(Some(text), &metadata), json!({"name": "x"}));
        }
        assert_eq!(parquet_crs(Some("srid:5070"), &metadata), "srid:5070");

        let bare = mark_geometry(Field::new("g", DataType::Binary, true), "wkb", "{}".into());
        let marked = with_marks(&Schema::new_with_metadata(vec![bare], metadata), None);
        assert_eq!(marked.field(0).extension_type_metadata(), Some(r#"{"crs":"EPSG:32631"}"#));
    }
}
