//! What every layer needs of DataFusion, Arrow and tokio.

mod batches;
mod blocking;
#[cfg(test)]
pub(crate) mod fuzzing;
mod messages;
mod network;
mod operator;
mod threads;

pub(crate) use batches::{bytes_of, fit_batch, numbers, result_batch};
pub(crate) use blocking::{on_helper, wait_for};
pub(crate) use messages::{
    damaged, from_bytes, note, note_of, note_schema, notes_in, read_notes, split_trailer, to_bytes,
    with_trailer,
};
pub(crate) use network::{is_loopback, root_cause};
pub(crate) use operator::{
    Plan, displayed_by_name, estimated_rows, operator_methods, properties, state_of, statistics,
    with_child,
};
pub(crate) use threads::{Helpers, thread_pool};
