//! The conversions of a variable's number that only types reveal, as in `WHERE day = $DAY`.
//!
//! A plan keeps no trace of where a literal came from, so a variable is known by its value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;

use super::dates::Wanted;
use super::values::{Variable, Variables, is_number};

/// Runs after type coercion, which has made every conversion a cast.
#[derive(Debug)]
pub(in crate::cli) struct Coercions {
    numbers: Vec<Variable>,
    /// The columns that are computed from a variable that spells a date, by name. They are kept
    /// between plans, since a later statement may read them from a table.
    carriers: Mutex<HashMap<String, Variable>>,
}

impl Coercions {
    /// Takes the place of any for earlier `variables`.
    pub fn install(ctx: &SessionContext, variables: &Variables) {
        let numbers = variables.iter().rev().filter(|(_, value)| is_number(value)).cloned();
        let numbers: Vec<_> = numbers.map(|(name, value)| Variable { name, value }).collect();
        if !numbers.is_empty() {
            let (rule, state) = (Self { numbers, carriers: Mutex::default() }, ctx.state());
            let mut rules = state.analyzer().rules.clone();
            rules.retain(|it| it.name() != rule.name());
            rules.push(Arc::new(rule));
            let builder =
                SessionStateBuilder::new_from_existing(state).with_session_id(ctx.session_id());
            *ctx.state_ref().write() = builder.with_analyzer_rules(rules).build();
        }
    }

    fn variable(&self, expr: &Expr) -> Option<&Variable> {
        self.numbers.iter().find(|Variable { value, .. }| match expr.as_literal() {
            Some(&ScalarValue::Int64(Some(number))) => value.parse() == Ok(number),
            Some(&ScalarValue::Float64(Some(number))) => {
                value.parse::<i64>().is_err() && value.parse() == Ok(number)
            }
            _ => false,
        })
    }

    /// The variable that spells a date, and from which the number `expr` is computed.
    fn source(&self, expr: &Expr) -> Option<Variable> {
        let mut found = None;
        let _ = expr.apply(|part| {
            found = match part {
                // `$DAY::BIGINT` says that it is a count.
                Expr::Cast(cast) if self.variable(&cast.expr).is_some() => {
                    return Ok(TreeNodeRecursion::Jump);
                }
                Expr::Column(column) => self.carriers.lock().get(&column.name).cloned(),
                Expr::ScalarSubquery(query) => {
                    query.subquery.expressions().first().and_then(|it| self.source(it))
                }
                _ => self.variable(part).filter(|it| it.spelled_time().is_some()).cloned(),
            };
            Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        });
        found
    }

    fn check(&self, mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        self.check_equality(&expr, schema)?;
        let Some((operand, wanted)) = conversion(&mut expr) else {
            return Ok(Transformed::no(expr));
        };
        if let Some(variable) = self.variable(operand) {
            if let Some(time) = variable.read_as(wanted)? {
                *operand = lit(time);
                return Ok(Transformed::yes(expr));
            }
        } else if operand.get_type(schema).is_ok_and(|it| it.is_integer())
            && let Some(variable) = self.source(operand)
        {
            return Err(variable.ambiguous());
        }
        Ok(Transformed::no(expr))
    }

    /// SQL compares a text with a number as numbers, so that version 1.10 would equal '1.1'.
    fn check_equality(&self, expr: &Expr, schema: &DFSchema) -> Result<()> {
        let operands: Vec<&Expr> = match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, right }) => {
                vec![left, right]
            }
            Expr::InList(test) => test.list.iter().chain([&*test.expr]).collect(),
            _ => return Ok(()),
        };
        let is_text = |operand: &&Expr| {
            matches!(operand, Expr::Cast(cast) if matches!(*cast.expr, Expr::Column(_))
                && cast.expr.get_type(schema).is_ok_and(|it| is_string(&it)))
        };
        let mut variables = operands.iter().filter_map(|operand| self.variable(operand));
        match variables.find(|it| it.value.parse::<i64>().is_err()) {
            Some(Variable { name, value }) if operands.iter().any(is_text) => plan_err!(
                "${name} is the number {value}, and is compared with a text. Write '${name}' to compare texts, or ${name}::DOUBLE to compare numbers."
            ),
            _ => Ok(()),
        }
    }
}

impl AnalyzerRule for Coercions {
    fn name(&self) -> &str {
        "pknn_variables"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let checked = plan.transform_up_with_subqueries(|node| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            let node = node.map_expressions(|expr| {
                let name = names.save(&expr);
                let expr = expr.transform_up(|part| self.check(part, &schema))?;
                Ok(expr.update_data(|expr| name.restore(expr)))
            })?;
            let columns = match &node.data {
                LogicalPlan::Projection(projection) => std::slice::from_ref(&projection.expr),
                LogicalPlan::Values(values) => &values.values[..],
                _ => &[],
            };
            let columns =
                columns.iter().flat_map(|row| row.iter().zip(node.data.schema().fields()));
            for (expr, field) in columns.filter(|(_, field)| field.data_type().is_integer()) {
                if let Some(variable) = self.source(expr) {
                    self.carriers.lock().insert(field.name().clone(), variable);
                }
            }
            Ok(node)
        })?;
        Ok(checked.data)
    }
}

/// What `expr` turns into a date or time, if it does so.
fn conversion(expr: &mut Expr) -> Option<(&mut Expr, Wanted)> {
    match expr {
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            Some((expr, Wanted::by_type(field.data_type())?))
        }
        Expr::ScalarFunction(call) => {
            let wanted = match (call.name(), &call.args[..]) {
                ("arrow_cast" | "arrow_try_cast", [_, Expr::Literal(name, _)]) => {
                    Wanted::by_type(&name.try_as_str()??.parse().ok()?)
                }
                (name, _) => Wanted::by_function(name),
            };
            Some((call.args.first_mut()?, wanted?))
        }
        _ => None,
    }
}

fn is_string(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        plain => plain.is_string(),
    }
}
