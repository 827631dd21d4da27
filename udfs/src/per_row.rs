//! The result of a per-row function: every input column, and then its own.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};

use crate::columns::mark_added;
use crate::groups::mark_groups;
use crate::signature::{Omitted, argument};
use crate::{Argument, Arguments, Kind, is_hidden};

pub(crate) const PREFIX: Argument = argument(
    "prefix",
    Kind::Text,
    Omitted::Inferred,
    "Goes before the name of each added column. Left out: none.",
);

pub(crate) const LOG_LIKELIHOOD: Argument = argument(
    "log_likelihood",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Also adds the natural log of each row's likelihood under the model.",
);

/// The column that follows a model's others, if the call asks for it.
pub(crate) fn log_likelihood(arguments: &Arguments) -> Option<(&'static str, DataType)> {
    (arguments.optional(LOG_LIKELIHOOD.name) == Some(true))
        .then_some((LOG_LIKELIHOOD.name, DataType::Float64))
}

pub(crate) fn schema(
    arguments: &Arguments,
    input: &Fields,
    added: &[(&str, DataType)],
) -> Result<SchemaRef> {
    schema_with(
        arguments,
        input,
        added.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)),
    )
}

pub(crate) fn schema_with(
    arguments: &Arguments,
    input: &Fields,
    added: impl IntoIterator<Item = Field>,
) -> Result<SchemaRef> {
    let (function, prefix) =
        (arguments.function, arguments.optional::<String>("prefix").unwrap_or_default());
    let mut fields = Vec::from_iter(input.iter().filter(|field| !is_hidden(field)).cloned());
    let mut names = std::collections::HashSet::new();
    if let Some(twice) = fields.iter().find(|field| !names.insert(field.name())) {
        return plan_err!(
            "{function}: the input has two columns named '{}'. Rename one in the subquery.",
            twice.name()
        );
    }
    for field in added {
        let (is_label, name) = (
            ["cluster_id", "position"].contains(&field.name().as_str()),
            format!("{prefix}{}", field.name()),
        );
        if input.find(&name).is_some() {
            return plan_err!(
                "{function}: the input already has a column '{name}'. Rename the added columns with prefix => 'p_{}'.",
                prefix.replace('\'', "''")
            );
        }
        let field = mark_added(field.with_name(name).with_nullable(true));
        fields.push(Arc::new(if is_label { mark_groups(field, arguments) } else { field }));
    }
    Ok(Arc::new(Schema::new(fields)))
}
