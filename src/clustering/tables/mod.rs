//! Models as plain tables: written by a fit, and read back as a `model` or an `init`.

mod models;
mod starts;
mod table;
mod write;

pub(super) use models::Models;
pub(super) use starts::Starts;
pub(super) use write::{ModelOutput, ModelWriter};
