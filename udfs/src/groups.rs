//! Clusters are numbered from 0 in each group, so a `cluster_id` remembers what the groups were.

use arrow::datatypes::Field;

use crate::Arguments;

/// Field metadata: the names of the `partition_by` columns, as a JSON list.
const GROUPS: &str = "pknn.partition_by";

pub(crate) fn mark_groups(mut field: Field, arguments: &Arguments) -> Field {
    let names: Option<Vec<String>> = arguments.optional("partition_by");
    if let Some(names) = names.filter(|names| !names.is_empty()) {
        field.metadata_mut().insert(GROUPS.into(), serde_json::Value::from(names).to_string());
    }
    field
}

/// The columns within whose groups the values of `field` are numbered.
pub fn groups_of(field: &Field) -> Vec<String> {
    let names = field.metadata().get(GROUPS).and_then(|names| serde_json::from_str(names).ok());
    names.unwrap_or_default()
}
