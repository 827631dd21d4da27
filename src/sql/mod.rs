//! Turns a call in a `FROM` clause into a table.

mod blocking;
mod open_input;
mod planner;
mod table;

pub(crate) use blocking::on_helper;
pub(crate) use open_input::{OPEN_INPUT, OpenInput};
pub(crate) use planner::FunctionPlanner;
