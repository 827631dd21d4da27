//! Vocabularies and topics as plain tables: written by a fit, and read back as a `model` or an `init`.

mod read;
mod stop_words;
mod topics;
mod write;

pub(super) use read::StoredText;
pub(super) use topics::{MAX_WEIGHTS, TopicTable};
pub(super) use write::{EmitTextModel, TextModel};
