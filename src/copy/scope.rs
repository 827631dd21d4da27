//! Which partition columns say what a `COPY` replaces.
//!
//! A column such as `day` is given, so its other values belong to other runs. One such as
//! `cluster_id` is a result, so its other values are what an earlier run found, and are stale.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::LogicalPlan;
use pknn_udfs::{is_added, value_type};

/// Results by name alone, with any prefix, for when the mark is lost, as it is in CSV.
const DISTINCT_NAMES: [&str; 3] = ["cluster_id", "topic_id", "is_core"];
/// With a prefix these need the mark: a `body_part` is given, and its other values must stay.
const PLAIN_NAMES: [&str; 2] = ["part", "rank"];
/// These always need the mark.
const SCORES: [&str; 6] = ["distance", "lof", "lrd", "memberships", "probability", "topic_weights"];

/// How many of `partition_by` come before the first result of a pknn function.
pub(super) fn depth(input: &LogicalPlan, partition_by: &[String]) -> usize {
    let is_result = |name: &String| {
        let lower = name.to_lowercase();
        // Ours are never text, unlike a catalogue's `part` or a data centre's `cluster_id`.
        let field = input.schema().field_with_unqualified_name(name);
        let may_be_ours = field.is_ok_and(|field| !value_type(field).is_string());
        let has_our_name = PLAIN_NAMES.contains(&lower.as_str())
            || DISTINCT_NAMES.iter().any(|it| lower.ends_with(it));
        (may_be_ours && has_our_name)
            || any_from_result(input, &[Column::new_unqualified(name)].into())
    };
    partition_by.iter().position(is_result).unwrap_or(partition_by.len())
}

/// Follows columns down through aliases and expressions, which drop their names or their marks.
fn any_from_result(plan: &LogicalPlan, columns: &HashSet<Column>) -> bool {
    let schema = plan.schema();
    let places: Vec<_> = columns.iter().filter_map(|it| schema.maybe_index_of_column(it)).collect();
    // A pandas index has the mark too, and may well be the day.
    let is_result =
        |&at: &usize| is_added(schema.field(at)) && is_result_name(schema.field(at).name());
    let sources = |input: &LogicalPlan| match plan {
        LogicalPlan::Projection(projection) => {
            places.iter().flat_map(|&at| projection.expr[at].column_refs()).cloned().collect()
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            places.iter().map(|&at| input.schema().qualified_field(at).into()).collect()
        }
        _ => columns.clone(),
    };
    places.iter().any(is_result)
        || (!places.is_empty()
            && plan.inputs().into_iter().any(|it| any_from_result(it, &sources(it))))
}

fn is_result_name(name: &str) -> bool {
    let mut names = DISTINCT_NAMES.iter().chain(&PLAIN_NAMES).chain(&SCORES);
    name.starts_with("neighbor_") || names.any(|it| name.ends_with(it))
}
