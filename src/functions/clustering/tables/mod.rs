//! Models as plain tables: written by a fit, and read back as a `model` or an `init`.

mod categories;
mod lists;
mod models;
mod starts;
mod write;

pub(super) use models::Models;
pub(crate) use models::StoredModel;
pub(crate) use starts::Starts;
pub(super) use starts::fingerprint;
pub(super) use write::{ModelOutput, ModelWriter};
