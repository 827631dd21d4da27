//! What a file says of its whole table rides on its columns, where it survives a subquery or a call, until
//! `COPY` writes it again.

use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::{Field, Schema};
use serde_json::{Map, Value, json};

const HUGGING_FACE: &str = "huggingface";
/// Field metadata: whether the column holds integers, and what Hugging Face says of it, such as the names of its labels.
const FEATURE: &str = "pknn.huggingface";
/// Field metadata: the table's other entries, as a JSON object.
const ENTRIES: &str = "pknn.table";
/// Of all the copies of those.
const MOST_BYTES: usize = 1 << 20;
/// Entries whose keys start so describe one file's columns or its writer.
const OF_ONE_FILE: [&str; 13] = [
    "ARROW:",
    "PARQUET:",
    "content_defined_chunking",
    "iceberg.",
    "org.apache.",
    "com.databricks.",
    "parquet.",
    "avro.",
    "writer.",
    "PANDAS_ATTRS",
    "gdal:",
    "projjson",
    "pknn.",
];

fn parse(text: Option<&String>) -> Value {
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(Value::Null)
}

/// Returns what puts the `schema`'s metadata on one of its columns.
pub(crate) fn marker(schema: &Schema) -> impl Fn(&mut Field) {
    let features = parse(schema.metadata().get(HUGGING_FACE))["info"]["features"].clone();
    let holds = |key: &str| {
        ![HUGGING_FACE, "geo", "pandas", "r"].contains(&key)
            && !OF_ONE_FILE.iter().any(|it| key.starts_with(it))
    };
    let entries: BTreeMap<_, _> = schema.metadata().iter().filter(|(key, _)| holds(key)).collect();
    let entries = (!entries.is_empty()).then(|| json!(entries).to_string());
    let entries = entries.filter(|text| text.len() * schema.fields().len() <= MOST_BYTES);
    move |field| {
        let feature = features
            .get(field.name())
            .map(|it| json!([field.data_type().is_integer(), it]).to_string());
        let marks = [(FEATURE, feature), (ENTRIES, entries.clone())];
        field
            .metadata_mut()
            .extend(marks.into_iter().filter_map(|(key, mark)| Some((key.into(), mark?))));
    }
}

/// Takes the marks off the `fields`. An entry on which two of them differ is dropped.
pub(crate) fn take_marks(fields: &mut [Field]) -> HashMap<String, String> {
    let (mut entries, mut features) = (HashMap::<String, Option<String>>::new(), Map::new());
    for field in fields {
        let [feature, own] =
            [FEATURE, ENTRIES].map(|key| parse(field.metadata_mut().remove(key).as_ref()));
        // A cast keeps a column's marks, but labels that have become text have no numbers to name.
        if feature[0] == field.data_type().is_integer() {
            features.insert(field.name().clone(), feature[1].clone());
        }
        for (key, value) in own.as_object().into_iter().flatten() {
            let known =
                entries.entry(key.clone()).or_insert_with(|| value.as_str().map(String::from));
            known.take_if(|known| value != known.as_str());
        }
    }
    let described =
        (!features.is_empty()).then(|| json!({"info": {"features": features}}).to_string());
    entries
        .into_iter()
        .chain([(HUGGING_FACE.into(), described)])
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
}
