//! What every layer needs of DataFusion, Arrow and tokio.

mod batches;
mod blocking;
mod feed;
#[cfg(test)]
pub(crate) mod fuzzing;
mod messages;
mod nesting;
mod network;
mod operator;
mod sizes;
mod threads;

pub(crate) use batches::{compacted, fit_batch, numbers, result_batch, slices};
pub(crate) use blocking::{on_helper, wait_for};
pub(crate) use feed::feed;
pub(crate) use messages::{
    damaged, from_bytes, note, note_of, note_schema, notes_in, read_notes, split_trailer, to_bytes,
    with_trailer,
};
pub(crate) use nesting::{MAX_NESTING, check_nesting};
pub(crate) use network::{is_loopback, root_cause};
pub(crate) use operator::{
    Plan, displayed_by_name, estimated_rows, operator_methods, passes_rows_on, properties,
    state_of, statistics, with_child, with_config,
};
pub use sizes::batch_bytes;
pub(crate) use sizes::{bytes_of, fixed_width, memory_limit, widest_value};
pub(crate) use threads::{Helpers, thread_pool};
