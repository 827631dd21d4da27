//! A prepared statement that is kept as syntax, so that a parameter may be a path or name a column.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan, LogicalPlanBuilder, Prepare};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, Ident, Statement, Value, visit_expressions_mut,
};

use super::carrier::Carrier;
use super::clues::table_of;

/// A statement that still has its placeholders.
#[derive(Clone, Debug)]
pub(super) struct Template {
    pub statement: Statement,
    /// Of the parameters, if they are given.
    pub types: Vec<DataType>,
}

impl Template {
    /// DataFusion keeps it under `name`, and gives it back for `EXECUTE`.
    pub fn prepare(self, name: &Ident) -> Result<LogicalPlan> {
        let name = IdentNormalizer::new(true).normalize(name.clone());
        let input = LogicalPlanBuilder::scan(
            "template",
            provider_as_source(Arc::new(Carrier(self))),
            None,
        )?;
        let prepare = Prepare { name, fields: Vec::new(), input: Arc::new(input.build()?) };
        Ok(LogicalPlan::Statement(logical_expr::Statement::Prepare(prepare)))
    }

    pub fn of(executed: &LogicalPlan) -> Option<Self> {
        table_of(executed)?.downcast_ref().map(|Carrier(template)| Self::clone(template))
    }

    /// The values go into the syntax tree, and never become text.
    pub fn fill(mut self, values: &[Expr]) -> Result<Statement> {
        let mut most = self.types.len();
        let _ = visit_expressions_mut(&mut self.statement, |expr| {
            if let Expr::Value(value) = expr
                && let Value::Placeholder(name) = &value.value
                && let Ok(number @ 1..) = name.trim_start_matches('$').parse::<usize>()
            {
                most = most.max(number);
                let Some(value) = values.get(number - 1).cloned().map(Box::new) else {
                    return ControlFlow::<()>::Continue(());
                };
                *expr = match self.types.get(number - 1).cloned() {
                    Some(data_type) => Expr::Cast {
                        kind: CastKind::Cast,
                        expr: value,
                        data_type,
                        array: false,
                        format: None,
                    },
                    None => Expr::Nested(value),
                };
            }
            ControlFlow::Continue(())
        });
        if values.len() != most {
            return plan_err!(
                "the prepared statement has {most} parameters, but EXECUTE gives {}.",
                values.len()
            );
        }
        Ok(self.statement)
    }
}
