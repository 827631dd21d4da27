//! Dictionaries with keys of 8 or 16 bits, as pandas writes categories. Each batch may have its own
//! values, which no longer fit such keys once rows of several batches meet.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};

use crate::{Arguments, Input};

/// With keys of at least 32 bits, at any depth.
pub fn with_wide_keys(field: Field) -> Field {
    use DataType::*;
    let inner = |field: &FieldRef| Arc::new(with_wide_keys(Field::clone(field)));
    let data_type = match field.data_type() {
        Dictionary(key, values) if matches!(**key, Int8 | UInt8 | Int16 | UInt16) => {
            Dictionary(Box::new(Int32), values.clone())
        }
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        _ => return field,
    };
    field.with_data_type(data_type)
}

/// Widens the columns by which a result is sorted, grouped and joined: the ids, the groups and
/// the kept ones. Any other keeps its type, as do keys that the query itself has asked for.
pub fn widen_payload(mut input: Input, arguments: &Arguments) -> Result<Input> {
    let is_narrow = |field: &FieldRef| with_wide_keys(Field::clone(field)) != **field;
    let scans_narrow_keys = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::TableScan(_))
            && node.schema().fields().iter().any(is_narrow))
    };
    if !input.plan.exists(scans_narrow_keys)? {
        return Ok(input);
    }
    let ids = ["id", "base_id"].into_iter().filter_map(|it| arguments.optional::<String>(it));
    let lists = ["partition_by", "keep"].into_iter();
    let lists = lists.filter_map(|it| arguments.optional::<Vec<String>>(it)).flatten();
    let names = Vec::from_iter(ids.chain(lists).chain(["id".into()]).map(|it| it.to_lowercase()));
    let columns = input.plan.schema().iter().map(|(table, field)| {
        let (column, wide) = (Expr::from((table, field)), with_wide_keys(Field::clone(field)));
        if wide.data_type() == field.data_type()
            || !(names.contains(&field.name().to_lowercase())
                || arguments.condition_names(field.name()))
        {
            return column;
        }
        cast(column, wide.data_type().clone()).alias_qualified(table.cloned(), field.name())
    });
    let columns: Vec<_> = columns.collect();
    if columns.iter().any(|column| matches!(column, Expr::Alias(_))) {
        input.plan = LogicalPlanBuilder::from(input.plan).project(columns)?.build()?;
    }
    Ok(input)
}
