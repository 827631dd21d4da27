//! How deep a column's type may be.

use arrow::datatypes::{DataType, Schema};

/// Arrow reads no schema of over 61 levels back, from a spill file or a worker.
pub(crate) const MAX_NESTING: usize = 50;

pub(crate) fn check_nesting(schema: &Schema) -> Result<(), String> {
    match schema.fields().iter().find(|field| is_deeper(field.data_type(), MAX_NESTING)) {
        Some(field) => Err(format!(
            "'{}' nests lists or objects over {MAX_NESTING} deep, which is the limit. Leave that column out.",
            field.name()
        )),
        None => Ok(()),
    }
}

fn is_deeper(data_type: &DataType, levels: usize) -> bool {
    let below = |inner| levels.checked_sub(1).is_none_or(|levels| is_deeper(inner, levels));
    match data_type {
        DataType::Struct(members) => members.iter().any(|member| below(member.data_type())),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => below(item.data_type()),
        DataType::Dictionary(_, values) => below(values),
        _ => false,
    }
}
