//! Reads a distance that a query selects from the join beneath it, which then need not carry the vectors.

use std::sync::Arc;

use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias, Window,
};

use super::measure::Measure;
use super::nearest_join::NearestJoin;
use super::trees::{beneath, columns_of, replaced};
use crate::planner::clues::table_of;

const EXPOSED: &str = "pknn.distance";

/// The same node, if it computes a distance that its input can give.
pub(super) fn with_known_distances(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    if !matches!(
        node,
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)
    ) {
        return Ok(None);
    }
    for Measure { call, .. } in node.expressions().iter().flat_map(Measure::within) {
        let Some((input, column)) = exposed(node.inputs()[0], call.clone())? else { continue };
        let (names, column) = (NamePreserver::new(node), Expr::Column(column));
        let read = |expr: Expr| {
            let name = names.save(&expr);
            Ok(name.restore(replaced(expr, |part| (*part == call).then(|| column.clone()))?))
        };
        let plan = node.with_new_exprs(
            node.expressions().into_iter().map(read).collect::<Result<_>>()?,
            vec![input],
        )?;
        // A window passes the new column on.
        return match node {
            LogicalPlan::Window(_) => {
                LogicalPlanBuilder::from(plan).project(columns_of(node))?.build().map(Some)
            }
            _ => Ok(Some(plan)),
        };
    }
    Ok(None)
}

/// The plan with a column for the value of `call`, if a rewritten join in it knows that.
fn exposed(plan: &LogicalPlan, call: Expr) -> Result<Option<(LogicalPlan, Column)>> {
    if let LogicalPlan::TableScan(scan) = plan {
        let Some(table) = table_of(plan) else { return Ok(None) };
        let Some(join) = table.downcast_ref::<NearestJoin>() else { return Ok(None) };
        let (last, distance) = (table.schema().fields().len() - 1, Expr::default());
        if join.in_plain_terms(call)? != join.measure.call
            || join.measure.value_from(distance.clone()) != Some(distance)
        {
            return Ok(None);
        }
        let mut projection = scan.projection.clone().unwrap_or_else(|| (0..last).collect());
        projection.extend((!projection.contains(&last)).then_some(last));
        let (name, source, filters) =
            (scan.table_name.clone(), scan.source.clone(), scan.filters.clone());
        let column = Column::new(Some(name.clone()), table.schema().field(last).name());
        return Ok(Some((
            LogicalPlanBuilder::scan_with_filters(name, source, Some(projection), filters)?
                .build()?,
            column,
        )));
    }
    let call = match plan {
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_) => Some(call),
        _ => beneath(plan, call),
    };
    let Some((input, column)) =
        call.map(|call| exposed(plan.inputs()[0], call)).transpose()?.flatten()
    else {
        return Ok(None);
    };
    Ok(Some(match plan {
        LogicalPlan::Projection(projection)
            if !plan.schema().has_column_with_unqualified_name(EXPOSED) =>
        {
            let columns = projection
                .expr
                .iter()
                .cloned()
                .chain([Expr::Column(column).alias(EXPOSED)])
                .collect();
            (
                LogicalPlan::Projection(Projection::try_new(columns, Arc::new(input))?),
                Column::from_name(EXPOSED),
            )
        }
        LogicalPlan::Projection(projection) => {
            let has_it = projection.expr.contains(&Expr::Column(column).alias(EXPOSED));
            return Ok(has_it.then(|| (plan.clone(), Column::from_name(EXPOSED))));
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let (at, plan) = (
                input.schema().index_of_column(&column)?,
                LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(
                    Arc::new(input),
                    alias.alias.clone(),
                )?),
            );
            let column = Column::from(plan.schema().qualified_field(at));
            (plan, column)
        }
        LogicalPlan::Window(window) => (
            LogicalPlan::Window(Window::try_new(window.window_expr.clone(), Arc::new(input))?),
            column,
        ),
        _ => (plan.with_new_exprs(plan.expressions(), vec![input])?, column),
    }))
}
