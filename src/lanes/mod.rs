//! The one execution model: rounds over resident lanes.
//!
//! ```text
//! HeadExec          in the calling process; runs each step as a sub-plan
//!   LeaseExec       opens a site on each worker, and keeps it open
//!   ReceiveExec  <- RepartitionExec <- StepExec      one round
//!   StepExec        the last step, which streams the result
//! ```
//!
//! A *site* is one query's share of one process. Its *lanes* keep blocks in mailboxes between
//! rounds, spill them when memory is short, and share nothing but messages. An algorithm supplies
//! only its [`Step`]s.

mod block;
mod budget;
mod codec;
mod counters;
#[cfg(test)]
mod damage_tests;
mod driver;
mod execution;
mod fields;
mod head;
mod head_exec;
mod joiner;
mod lane;
mod lease;
mod mailbox;
mod outbox;
mod outline;
mod placement;
mod portions;
mod queue;
mod results;
mod runs;
mod shuffle;
mod site;
mod spill;
mod step;
mod store;
mod upkeep;

pub(crate) use block::{Block, Columns, bytes_of, concat_blocks, from_bytes, to_bytes};
pub(crate) use budget::Workspace;
pub(crate) use codec::{LaneOperator, StepDecoder, decoder};
pub(crate) use counters::Counter;
pub(crate) use fields::block;
pub(crate) use head::Head;
pub(crate) use head_exec::{Algorithm, HeadExec, InOrder};
pub(crate) use lane::Lane;
pub(crate) use mailbox::{LaneId, Mailbox, Topic};
pub(crate) use placement::{Attached, Placement, WorkerLost, Workers, workers_of};
pub(crate) use results::result_batch;
pub(crate) use runs::Runs;
pub(crate) use shuffle::{note, note_schema, read_notes};
pub(crate) use step::{AnyStep, Step};
