//! DataFusion evaluates a CTE or view anew wherever it is named, so a random split would overlap.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, SubqueryAlias};

use super::clues::table_of;
use super::table::CallTable;

/// Fails if a call's `inputs` name one volatile CTE or view twice.
pub(super) fn refuse_repeats(function: &str, inputs: &[LogicalPlan]) -> Result<()> {
    let mut named: Vec<SubqueryAlias> = Vec::new();
    visit(inputs, &mut |node| {
        if let LogicalPlan::SubqueryAlias(alias) = node
            && is_volatile(node)?
        {
            if named.contains(alias) {
                let name = alias.alias.to_quoted_string();
                return plan_err!(
                    "{function}: {name} is named twice, and calls a volatile function such as random(), so each use would get other values.\nStore it first with CREATE TABLE, or split its rows by a hash of the id, as in md5(CAST(id AS TEXT)) < '8'."
                );
            }
            named.push(alias.clone());
        }
        Ok(())
    })
}

fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let mut is_volatile = false;
    visit(std::slice::from_ref(plan), &mut |node| {
        node.apply_expressions(|expr| {
            is_volatile |= expr.is_volatile();
            Ok(TreeNodeRecursion::Continue)
        })
        .map(drop)
    })?;
    Ok(is_volatile)
}

/// Every node, with those of subqueries and of inner calls' inputs.
fn visit(plans: &[LogicalPlan], each: &mut dyn FnMut(&LogicalPlan) -> Result<()>) -> Result<()> {
    for plan in plans {
        plan.apply_with_subqueries(|node| {
            each(node)?;
            if let Some(call) =
                table_of(node).as_ref().and_then(|it| it.downcast_ref::<CallTable>())
            {
                visit(&call.inputs, each)?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(())
}
