//! Finds the `partition_by` columns behind a result's clusters, even if the query left them out.

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use pknn_udfs::{groups_of, position_of};

use super::columns::label_column;
use super::reachability::reachability_columns;

/// The plan with those columns, and their positions.
pub(super) fn with_groups(mut plan: LogicalPlan) -> Result<(LogicalPlan, Vec<usize>)> {
    let fields = plan.schema().fields().clone();
    let Some(label) = reachability_columns(&fields)
        .map(|[position, _]| position)
        .or(label_column(&fields))
        .map(|at| &fields[at])
    else {
        return Ok((plan, Vec::new()));
    };
    let names = groups_of(label);
    for name in &names {
        match with_column(&plan, name)? {
            Some(wider) => plan = wider,
            None => log::warn!(
                target: "pknn",
                "--plot: {} is numbered within each '{name}'. Select that too, or different groups' clusters share colours.",
                label.name()
            ),
        }
    }
    let groups = names.iter().filter_map(|name| position(&plan, name)).collect();
    Ok((plan, groups))
}

/// Each row's values of the `groups` columns, as text.
pub(super) fn group_labels(batch: &RecordBatch, groups: &[usize]) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = groups.iter().map(|&at| ArrayFormatter::try_new(batch.column(at), &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok((0..batch.num_rows())
        .map(|row| columns.iter().map(|it| it.value(row).to_string()).collect())
        .collect())
}

fn position(plan: &LogicalPlan, name: &str) -> Option<usize> {
    position_of(name, plan.schema().fields().iter().map(|field| field.name()))
}

/// None if the column cannot be carried up without changing the rows.
fn with_column(plan: &LogicalPlan, name: &str) -> Result<Option<LogicalPlan>> {
    use LogicalPlan::{Filter, Limit, Projection, Sort, SubqueryAlias};
    if position(plan, name).is_some() {
        return Ok(Some(plan.clone()));
    }
    let (Projection(_) | Filter(_) | Sort(_) | Limit(_) | SubqueryAlias(_)) = plan else {
        return Ok(None);
    };
    let Some(input) = with_column(plan.inputs()[0], name)? else { return Ok(None) };
    let mut expressions = plan.expressions();
    if let (Projection(_), Some(at)) = (plan, position(&input, name)) {
        expressions.push(Expr::Column(Column::from(input.schema().qualified_field(at))));
        return LogicalPlanBuilder::from(input).project(expressions)?.build().map(Some);
    }
    plan.with_new_exprs(expressions, vec![input]).map(Some)
}
