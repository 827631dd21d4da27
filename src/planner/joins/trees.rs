//! What the rewrites ask of expressions and plans.

use arrow::datatypes::DataType;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprFunctionExt, ExprSchemable, LogicalPlan, LogicalPlanBuilder,
    Operator, SortExpr, ident, lit,
};
use pknn_udfs::plain_type;

use crate::planner::clues::table_of;
use crate::planner::pending::has_pending_calls;

/// Numbers the left rows of a `LATERAL` join.
pub(super) const LEFT_ROW: &str = "pknn.left_row";
/// DataFusion's functions that fail for no value, but for the least integer and the ends of time.
const TOTAL_FUNCTIONS: &[&str] = &[
    "abs",
    "array_has",
    "array_has_all",
    "array_has_any",
    "character_length",
    "coalesce",
    "date_part",
    "date_trunc",
    "get_field",
    "greatest",
    "isnan",
    "least",
    "lower",
    "make_array",
    "nullif",
    "starts_with",
    "upper",
];

pub(super) fn columns_of(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

/// Whether it reads no column but those of `side`.
pub(super) fn is_of(side: &LogicalPlan, expr: &Expr) -> bool {
    expr.column_refs().iter().all(|column| side.schema().has_column(column))
}

pub(super) fn contains(expr: &Expr, part: &Expr) -> bool {
    expr.exists(|it| Ok(it == part)).unwrap_or(true)
}

pub(super) fn replaced(expr: Expr, with: impl Fn(&Expr) -> Option<Expr>) -> Result<Expr> {
    expr.transform_down(|expr| {
        Ok(with(&expr).map_or(Transformed::no(expr), |new| {
            Transformed::new(new, true, TreeNodeRecursion::Jump)
        }))
    })
    .data()
}

/// The plan with `new` in place of the highest node that `is_old`.
pub(super) fn with_first(
    plan: LogicalPlan,
    is_old: impl Fn(&LogicalPlan) -> bool,
    new: LogicalPlan,
) -> Result<LogicalPlan> {
    let mut new = Some(new);
    plan.transform_down(|node| {
        Ok(new.take_if(|_| is_old(&node)).map_or(Transformed::no(node), |new| {
            Transformed::new(new, true, TreeNodeRecursion::Stop)
        }))
    })
    .data()
}

/// An expression of a projection's or an alias's columns, as one of its input's. None for another node.
pub(super) fn beneath(node: &LogicalPlan, expr: Expr) -> Option<Expr> {
    let origin = |at: usize| match node {
        LogicalPlan::Projection(projection) => {
            Some(projection.expr[at].clone().unalias_nested().data)
        }
        LogicalPlan::SubqueryAlias(alias) => {
            Some(Expr::from(alias.input.schema().qualified_field(at)))
        }
        _ => None,
    };
    let is_transparent = matches!(node, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_));
    is_transparent.then(|| {
        replaced(expr, |it| origin(node.schema().maybe_index_of_column(it.try_as_col()?)?)).ok()
    })?
}

/// Whether it can be planned by itself: it has no parameter, and reads nothing of a query around it.
pub(super) fn is_closed(plan: &LogicalPlan) -> Result<bool> {
    let stop_at_one = |node: &LogicalPlan| {
        let is_open = table_of(node).is_some_and(|table| table.is::<CteWorkTable>());
        Ok(if is_open { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.get_parameter_names()?.is_empty()
        && plan.all_out_ref_exprs().is_empty()
        && !has_pending_calls(plan)?
        && plan.apply_with_subqueries(stop_at_one)? != TreeNodeRecursion::Stop)
}

/// Whether it has one value for a pair, and fails for none, so that no error is lost with a pair that is
/// never formed. The distance that is `measured` is checked by the join.
pub(super) fn is_total(expr: &Expr, schema: &DFSchema, measured: &Expr) -> bool {
    let kind =
        |expr: &Expr| expr.get_type(schema).map_or(DataType::Null, |it| plain_type(&it).clone());
    let is_total = |part: &Expr| match part {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => {
            let divisor = right.as_literal().and_then(|it| it.cast_to(&DataType::Float64).ok());
            kind(part).is_floating()
                || kind(part).is_integer()
                    && matches!(divisor, Some(ScalarValue::Float64(Some(1.0..))))
        }
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::Plus | Operator::Minus | Operator::Multiply,
            ..
        }) => kind(part).is_integer() || kind(part).is_floating() || kind(part).is_temporal(),
        Expr::BinaryExpr(BinaryExpr { op, .. }) => {
            op.is_logic_operator() || op.negate().is_some() || *op == Operator::StringConcat
        }
        Expr::Cast(Cast { expr, .. }) => {
            let (from, to) = (kind(expr), kind(part));
            let is_alike = [DataType::is_string, DataType::is_numeric, DataType::is_temporal]
                .iter()
                .any(|is| is(&from) && is(&to));
            from == to
                || (from.is_numeric() && to.is_floating())
                || (is_alike && comparison_coercion(&from, &to) == Some(to))
        }
        Expr::ScalarFunction(call) => TOTAL_FUNCTIONS.contains(&call.name()) && !part.is_volatile(),
        Expr::Alias(_)
        | Expr::Column(_)
        | Expr::Literal(..)
        | Expr::TryCast(_)
        | Expr::Negative(_)
        | Expr::Case(_) => true,
        Expr::Not(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_) => true,
        Expr::InList(_) | Expr::Between(_) | Expr::Like(_) => true,
        _ => false,
    };
    let visit = |part: &Expr| {
        Ok(if part == measured {
            TreeNodeRecursion::Jump
        } else if is_total(part) {
            TreeNodeRecursion::Continue
        } else {
            TreeNodeRecursion::Stop
        })
    };
    expr.apply(visit).is_ok_and(|end| end != TreeNodeRecursion::Stop)
}

/// The first k `pairs` of each [`LEFT_ROW`], in that `order`.
pub(super) fn first_of_each(
    pairs: LogicalPlan,
    order: Vec<SortExpr>,
    k: u64,
) -> Result<LogicalPlan> {
    const RANK: &str = "pknn.rank";
    let (columns, rank) = (
        columns_of(&pairs),
        row_number().partition_by(vec![ident(LEFT_ROW)]).order_by(order).build()?,
    );
    LogicalPlanBuilder::from(pairs)
        .window([rank.alias(RANK)])?
        .filter(ident(RANK).lt_eq(lit(k)))?
        .project(columns)?
        .build()
}
