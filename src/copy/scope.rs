//! Which partition columns say what a `COPY` replaces.
//!
//! A column such as `day` is given, so its other values belong to other runs. One such as
//! `cluster_id` is a result, so its other values are what an earlier run found, and are stale.

use datafusion::common::Column;
use datafusion::logical_expr::LogicalPlan;
use pknn_udfs::is_added;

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
        PLAIN_NAMES.contains(&lower.as_str())
            || DISTINCT_NAMES.iter().any(|it| lower.ends_with(it))
            || comes_from_result(input, &Column::new_unqualified(name))
    };
    partition_by.iter().position(is_result).unwrap_or(partition_by.len())
}

/// Follows a column down through aliases and expressions, which drop its name or its mark.
fn comes_from_result(plan: &LogicalPlan, column: &Column) -> bool {
    let Some(at) = plan.schema().maybe_index_of_column(column) else { return false };
    let (field, inputs) = (plan.schema().field(at), plan.inputs());
    // A pandas index has the mark too, and may well be the day.
    if is_added(field) && is_result_name(field.name()) {
        return true;
    }
    let sources = match plan {
        LogicalPlan::Projection(projection) => projection.expr[at].column_refs(),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            let same_place = |input: &LogicalPlan| input.schema().qualified_field(at).into();
            return inputs.iter().any(|input| comes_from_result(input, &same_place(input)));
        }
        _ => [column].into(),
    };
    inputs.iter().any(|input| sources.iter().any(|source| comes_from_result(input, source)))
}

fn is_result_name(name: &str) -> bool {
    let mut names = DISTINCT_NAMES.iter().chain(&PLAIN_NAMES).chain(&SCORES);
    name.starts_with("neighbor_") || names.any(|it| name.ends_with(it))
}
