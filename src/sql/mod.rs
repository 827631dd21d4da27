//! Turns a call in a `FROM` clause into a table.

mod open_input;
mod path_filters;
mod paths;
mod planner;
mod table;

pub(crate) use open_input::{OPEN_INPUT, OpenInput};
pub(crate) use paths::plan_with_paths;
pub(crate) use planner::FunctionPlanner;
