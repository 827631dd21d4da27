//! A table that a function reads.

use datafusion::logical_expr::LogicalPlan;

#[derive(Clone, Debug)]
pub struct Input {
    pub plan: LogicalPlan,
    /// If the input was a quoted path; its plan is then a bare scan of sorted files.
    pub path: Option<String>,
    /// Columns that come from `name=value` folders.
    pub folder_columns: Vec<String>,
}
