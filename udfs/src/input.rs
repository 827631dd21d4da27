//! A table that a function reads.

use datafusion::logical_expr::LogicalPlan;

#[derive(Clone, Debug)]
pub struct Input {
    pub plan: LogicalPlan,
    /// If the input was a quoted path; its plan is then a bare scan of sorted files.
    pub path: Option<String>,
    pub clues: Clues,
}

/// What the planner finds out about an input, beyond its schema.
#[derive(Clone, Debug, Default)]
pub struct Clues {
    /// The columns of text whose first cells are lists of numbers.
    pub text_vectors: Vec<usize>,
    /// Such a file keeps no marks on the columns that a function added.
    pub reads_text_files: bool,
    /// Whether some of its rows are the result of another pknn call.
    pub has_calls: bool,
}
