//! Turns a call in a `FROM` clause into a table.

mod clues;
mod listed_marks;
mod new_tables;
mod open_input;
mod path_filters;
mod paths;
mod planner;
mod row_order;
mod table;
mod volatile;

pub(crate) use new_tables::with_rows_in_order;
pub(crate) use open_input::{OPEN_INPUT, OpenInput};
pub(crate) use paths::plan_with_paths;
pub(crate) use planner::FunctionPlanner;
