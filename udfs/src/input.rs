//! A table that a function reads.

use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

#[derive(Clone, Debug)]
pub struct Input {
    pub plan: LogicalPlan,
    /// If the input was a quoted path; its plan is then a bare scan of sorted files.
    pub path: Option<String>,
    /// Columns that come from `name=value` folders.
    pub folder_columns: Vec<String>,
}

impl Input {
    /// Only the columns at `positions`, in that order. The outer optimiser cannot see an input,
    /// so nothing else prunes it.
    pub(crate) fn select(self, positions: &[usize]) -> Result<Self> {
        let schema = self.plan.schema().clone();
        let columns =
            positions.iter().map(|&at| Expr::Column(Column::from(schema.qualified_field(at))));
        Ok(Self { plan: LogicalPlanBuilder::from(self.plan).project(columns)?.build()?, ..self })
    }
}
