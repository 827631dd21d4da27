//! Which filters may be tried on rows that a call would never return.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};
use pknn_udfs::value_type;

/// Whether it gives the same for equal rows, and fails for none.
pub(super) fn is_safe(filter: &Expr, schema: &Schema) -> bool {
    let is_safe = |expr: &Expr| match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Modulo, right, .. }) => {
            let divisor = right.as_literal().and_then(|it| it.cast_to(&DataType::Float64).ok());
            matches!(divisor, Some(ScalarValue::Float64(Some(divisor))) if divisor > 0.0)
        }
        Expr::BinaryExpr(BinaryExpr { op, .. }) => op.is_logic_operator() || op.negate().is_some(),
        // One that only widens a column, as coercion does.
        Expr::Cast(Cast { expr, field }) => {
            let column = expr.try_as_col().and_then(|it| schema.field_with_name(&it.name).ok());
            column.map(value_type).is_some_and(|from| {
                let to = value_type(field);
                let is_alike =
                    from.is_string() && to.is_string() || from.is_integer() && to.is_integer();
                from == to
                    || (is_alike || from.is_numeric() && to.is_floating())
                        && comparison_coercion(from, to).as_ref() == Some(to)
            })
        }
        Expr::Column(_)
        | Expr::Literal(..)
        | Expr::Not(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::InList(_)
        | Expr::Between(_)
        | Expr::Like(_) => true,
        _ => false,
    };
    !filter.column_refs().is_empty()
        && filter.exists(|expr| Ok(!is_safe(expr))).is_ok_and(|found| !found)
}
