//! Knows the distance functions, and how the value of each follows from the distance that `pknn_join` reports.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::functions_nested::{cosine_distance, distance, inner_product};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use pknn_udfs::Value;
use pknn_udfs::neighbors::JOIN;

/// Covers the rounding of a cosine by any formula, for as many features as a join takes.
const COSINE_SLACK: f64 = 1e-9;

/// An expression that is `offset + sign * distance`, to within `slack`.
#[derive(Clone, Debug)]
pub(super) struct Measure {
    /// The function's, within that expression.
    pub call: Expr,
    pub vectors: [Expr; 2],
    pub metric: String,
    /// DataFusion's functions give NaN where ours give NULL.
    pub is_ours: bool,
    offset: f64,
    sign: f64,
    pub slack: f64,
}

/// The analyzer sees a constant before its cast is worked out.
fn is_one(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(cast) => is_one(&cast.expr),
        _ => *expr == lit(1.0) || *expr == lit(1i64),
    }
}

impl Measure {
    /// Any that is a part of the expression.
    pub fn within(expr: &Expr) -> Vec<Self> {
        let mut all = Vec::new();
        let _ = expr.apply(|part| {
            all.extend(Self::of(part));
            Ok(TreeNodeRecursion::Continue)
        });
        all
    }

    pub fn of(expr: &Expr) -> Option<Self> {
        let negated = |it: Self| Self { offset: -it.offset, sign: -it.sign, ..it };
        match expr {
            Expr::Alias(alias) => Self::of(&alias.expr),
            Expr::Negative(inner) => Self::of(inner).map(negated),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) if is_one(left) => {
                let opposite = negated(Self::of(right).filter(|it| it.metric == "cosine")?);
                Some(Self { offset: 1.0 + opposite.offset, slack: COSINE_SLACK, ..opposite })
            }
            Expr::ScalarFunction(call) => {
                let ([a, b, rest @ ..], function) = (&call.args[..], &call.func) else {
                    return None;
                };
                let is_ours = pknn_udfs::is_distance(function);
                let (metric, sign, slack) = match rest {
                    [] if is_ours || *function == distance::array_distance_udf() => {
                        ("euclidean".into(), 1.0, 0.0)
                    }
                    [] if *function == cosine_distance::cosine_distance_udf() => {
                        ("cosine".into(), 1.0, COSINE_SLACK)
                    }
                    [] if *function == inner_product::inner_product_udf() => {
                        ("inner_product".into(), -1.0, 0.0)
                    }
                    [name] if is_ours => {
                        let argument = JOIN.all_arguments().find(|it| it.name == "metric")?;
                        let Value::Text(metric) = argument.accept(name.as_literal()?)? else {
                            return None;
                        };
                        (metric, 1.0, 0.0)
                    }
                    _ => return None,
                };
                (!expr.is_volatile()).then(|| Self {
                    call: expr.clone(),
                    vectors: [a.clone(), b.clone()],
                    metric,
                    is_ours,
                    offset: 0.0,
                    sign,
                    slack,
                })
            }
            _ => None,
        }
    }

    pub fn rises(&self) -> bool {
        self.sign > 0.0
    }

    /// The call's very value, from the `distance`.
    pub fn value_from(&self, distance: Expr) -> Option<Expr> {
        match &self.metric[..] {
            _ if self.is_ours => Some(distance),
            "cosine" => None,
            "inner_product" => Some(lit(0.0) - distance),
            _ => Some(distance),
        }
    }

    /// Each way to read a comparison as a measure, an operator and a bound.
    pub fn comparisons(test: &Expr) -> impl Iterator<Item = (Self, Operator, &Expr)> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let ways = match test {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
                right,
            }) => vec![(left, Some(*op), right), (right, op.swap(), left)],
            _ => Vec::new(),
        };
        ways.into_iter()
            .filter_map(|(measured, op, bound)| Some((Self::of(measured)?, op?, &**bound)))
    }

    /// If the comparison keeps the distance from being large: a number that no passing one exceeds.
    pub fn limit(&self, op: Operator, bound: &Expr) -> Option<f64> {
        let op = if self.rises() { op } else { op.swap()? };
        let most = match bound.as_literal() {
            _ if !matches!(op, Operator::Eq | Operator::Lt | Operator::LtEq) => return None,
            Some(&ScalarValue::Float64(Some(bound))) => {
                (bound - self.offset) * self.sign + self.slack
            }
            // The condition then gives each row a radius of its own.
            None if self.rises() && self.slack == 0.0 => f64::MAX,
            _ => return None,
        };
        let least = if self.metric == "inner_product" { f64::MIN } else { 0.0 };
        most.is_finite().then(|| most.max(least) + 0.0)
    }
}
