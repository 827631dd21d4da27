//! Turns a call in a `FROM` clause into a table.

mod open_input;
mod paths;
mod planner;
mod table;

pub(crate) use open_input::{OPEN_INPUT, OpenInput};
pub(crate) use paths::with_paths_as_tables;
pub(crate) use planner::FunctionPlanner;
