//! Lets an argument name a struct's field, as `'loc.lon'`, by giving the input a hidden column of that name.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, when};

use crate::{Input, position_of};

/// Field metadata.
const HIDDEN: &str = "pknn.hidden";

/// Such columns come last, and are in no result.
pub fn is_hidden(field: &Field) -> bool {
    field.metadata().contains_key(HIDDEN)
}

fn position_in(fields: &Fields, name: &str) -> Option<usize> {
    position_of(name, fields.iter().map(|field| field.name()))
}

/// Follows a `path` through `fields`, whose own names may hold dots. `read` gives one of those.
fn follow(fields: &Fields, path: &str, read: &dyn Fn(usize) -> Option<Expr>) -> Option<Expr> {
    position_in(fields, path).and_then(read).or_else(|| {
        path.match_indices('.').find_map(|(dot, _)| {
            let at = position_in(fields, &path[..dot])?;
            let (DataType::Struct(inner), parent) = (fields[at].data_type(), read(at)?) else {
                return None;
            };
            // The fields of a NULL may hold anything.
            let field = |at: usize| {
                when(
                    parent.clone().is_not_null(),
                    get_field(parent.clone(), inner[at].name().as_str()),
                )
                .end()
                .ok()
            };
            follow(inner, &path[dot + 1..], &field)
        })
    })
}

/// A column that has one of the `names` itself comes first.
pub(crate) fn with_struct_fields(mut input: Input, names: &[String]) -> Result<Input> {
    let (schema, mut added) = (input.plan.schema().clone(), Vec::<(&String, Expr)>::new());
    let column = |at: usize| Some(Expr::from(schema.qualified_field(at)));
    for name in names.iter().filter(|name| name.contains('.')) {
        if position_in(schema.fields(), name).is_none() && added.iter().all(|it| it.0 != name) {
            added.extend(follow(schema.fields(), name, &column).map(|field| (name, field)));
        }
    }
    if !added.is_empty() {
        let mark = HashMap::from([(HIDDEN.to_owned(), "true".to_owned())]);
        let added = added
            .into_iter()
            .map(|(name, field)| field.alias_with_metadata(name, Some(mark.clone().into())));
        let columns = schema.columns().into_iter().map(Expr::Column).chain(added);
        input.plan = LogicalPlanBuilder::from(input.plan).project(columns)?.build()?;
    }
    Ok(input)
}
