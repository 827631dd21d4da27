//! Refuses pgvector's `<=>`, which means something else here.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use pknn_udfs::item_of;

use super::trees::beneath;

/// It would sort by whether two vectors are equal, and pass for a search.
pub(super) fn refuse_null_safe_equality(node: &LogicalPlan) -> Result<()> {
    let keys = match node {
        LogicalPlan::Sort(sort) => sort.expr.clone(),
        LogicalPlan::Window(window) => {
            let order = |it: &Expr| {
                if let Expr::WindowFunction(call) = it.clone().unalias() {
                    call.params.order_by
                } else {
                    Vec::new()
                }
            };
            window.window_expr.iter().flat_map(order).collect()
        }
        _ => return Ok(()),
    };
    let (input, is_vector) = (node.inputs()[0], |plan: &LogicalPlan, it: &Expr| {
        it.get_type(plan.schema())
            .is_ok_and(|it| item_of(&it).is_some_and(|item| item.data_type().is_numeric()))
    });
    for key in keys {
        let (plan, key) = beneath(input, key.expr.clone())
            .map_or((input, key.expr), |inner| (input.inputs()[0], inner));
        if matches!(&key, Expr::BinaryExpr(BinaryExpr { left, op: Operator::IsNotDistinctFrom, .. }) if is_vector(plan, left))
        {
            return plan_err!(
                "a <=> b says here whether two vectors are equal, so it cannot rank them.\nFor pgvector's cosine distance, write distance(a, b, 'cosine')."
            );
        }
    }
    Ok(())
}
