//! The categories that a stored model's centres have shares of.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use datafusion::error::Result;
use pknn_udfs::clustering::model_table::Column;

use crate::functions::model_table::Table;
use crate::rows::{Categories, MAX_CATEGORIES};

/// The categorical columns, and what they held.
pub(super) fn read_categories(table: &Table) -> Result<(Vec<String>, Categories)> {
    let names = if table.is_set(Column::Categorical) {
        table.names(Column::Categorical)?
    } else {
        Vec::new()
    };
    if names.is_empty() {
        return Ok(Default::default());
    }
    let (lists, mut categories) =
        (table.shared(Column::Categories)?.as_list::<i32>().value(0), Categories::default());
    for list in lists.as_list::<i32>().iter().flatten() {
        let listed = Vec::from_iter(list.as_string::<i32>().iter().map(|it| it.map(String::from)));
        if listed.is_sorted_by(|a, b| a < b) {
            categories.0.push(BTreeSet::from_iter(listed));
        }
    }
    if categories.0.len() != names.len() || categories.count() > MAX_CATEGORIES {
        return table
            .refuse("has 'categories' that are not one sorted list for each categorical column");
    }
    Ok((names, categories))
}
