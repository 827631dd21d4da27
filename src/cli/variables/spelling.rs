//! Where the syntax turns a variable's number into a date, a text or a decimal, starts from what
//! was typed: 20260201 is no count of days, and 1.10 is not 1.1.

use std::collections::HashMap;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
    Value, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::dates::Wanted;
use super::syntax::{Flow, flow, visit};
use super::values::Variable;

/// The variables that became numbers, by their place in the script.
#[derive(Default)]
pub(super) struct Numbers(HashMap<Span, Variable>);

impl Numbers {
    pub fn insert(&mut self, place: Span, variable: Variable) {
        self.0.insert(place, variable);
    }

    pub fn respell(&mut self, statement: &mut Statement) -> Result<()> {
        visit(statement, self)
    }

    /// The variable that `expr` is, sign and all.
    fn variable(&self, expr: &Expr) -> Option<&Variable> {
        let of_digits = |expr: &Expr, is_negative: bool| match expr {
            Expr::Value(digits) if matches!(digits.value, Value::Number(..)) => {
                self.0.get(&digits.span).filter(|it| it.value.starts_with('-') == is_negative)
            }
            _ => None,
        };
        match expr {
            Expr::Nested(inner) => self.variable(inner),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => of_digits(expr, true),
            _ => of_digits(expr, false),
        }
    }

    fn make_text(&self, expr: &mut Expr) {
        if let Some(variable) = self.variable(expr) {
            *expr = text(variable.value.clone());
        }
    }

    fn make_time(&self, expr: &mut Expr, wanted: Wanted) -> Result<()> {
        if let Some(variable) = self.variable(expr)
            && let Some(time) = variable.read_as(wanted)?
        {
            *expr = text(time);
        }
        Ok(())
    }

    fn respell_operands(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Cast { expr, data_type, .. } => match data_type {
                DataType::Date => self.make_time(expr, Wanted::Date)?,
                DataType::Timestamp(..) => self.make_time(expr, Wanted::Timestamp)?,
                DataType::Time(..) => self.make_time(expr, Wanted::Time)?,
                DataType::Text | DataType::String(_) | DataType::Varchar(_) | DataType::Char(_) => {
                    self.make_text(expr)
                }
                // Arrow reads no exponent in a decimal.
                DataType::Decimal(_) | DataType::Numeric(_)
                    if self.variable(expr).is_some_and(|it| !it.value.contains(['e', 'E'])) =>
                {
                    self.make_text(expr)
                }
                _ => {}
            },
            Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
                // A whole number prints as it was typed, and may be meant for the end of a list.
                for operand in [left, right] {
                    if self.variable(operand).is_some_and(|it| it.value.contains(['.', 'e', 'E'])) {
                        self.make_text(operand);
                    }
                }
            }
            Expr::Like { pattern, .. } | Expr::ILike { pattern, .. } => self.make_text(pattern),
            Expr::Function(call) => {
                let FunctionArguments::List(list) = &mut call.args else { return Ok(()) };
                let (name, has_format) =
                    (call.name.to_string().to_lowercase(), list.args.len() > 1);
                let mut values = list.args.iter_mut().filter_map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
                    _ => None,
                });
                if name.starts_with("concat") {
                    values.for_each(|value| self.make_text(value));
                } else if let (Some(wanted), Some(value)) =
                    (Wanted::by_function(&name), values.next())
                {
                    if has_format { self.make_text(value) } else { self.make_time(value, wanted)? }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl VisitorMut for Numbers {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(self.respell_operands(expr))
    }
}

fn text(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}
