//! Where a column's values come from. A union keeps the marks of just one of its branches.

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

/// The columns of the plan's inputs whose values the column at `position` passes on.
pub fn parents(plan: &LogicalPlan, position: usize) -> Vec<(&LogicalPlan, usize)> {
    let computed = match plan {
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
            return plan.inputs().into_iter().map(|input| (input, position)).collect();
        }
        LogicalPlan::Projection(projection) => projection.expr[position].clone(),
        _ => Expr::from(plan.schema().qualified_field(position)),
    };
    let mut parents = Vec::new();
    let visited =
        computed.apply(|expr| {
            if let Expr::Column(column) = expr {
                let inputs = plan.inputs().into_iter();
                parents.extend(inputs.filter_map(|input| {
                    Some((input, input.schema().maybe_index_of_column(column)?))
                }));
            }
            let passes_on = match expr {
                Expr::ScalarFunction(call) => ["coalesce", "nvl"].contains(&call.name()),
                _ => matches!(expr, Expr::Alias(_) | Expr::Cast(_) | Expr::Case(_)),
            };
            Ok(if passes_on { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump })
        });
    visited.map_or(Vec::new(), |_| parents)
}

/// The column, and all those that it was made from.
pub fn ancestry(plan: &LogicalPlan, position: usize) -> Vec<&FieldRef> {
    let (mut fields, mut waiting) = (Vec::new(), vec![(plan, position)]);
    let mut seen = std::collections::HashSet::new();
    while let Some((plan, position)) = waiting.pop() {
        if seen.insert((std::ptr::from_ref(plan), position)) {
            fields.push(&plan.schema().fields()[position]);
            waiting.extend(parents(plan, position));
        }
    }
    fields
}
