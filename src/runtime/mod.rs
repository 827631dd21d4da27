//! The one execution model: rounds over resident partitions.
//!
//! ```text
//! CoordinatorExec   in the calling process; runs each step as a sub-plan
//!   LeaseExec       opens an executor on each worker, and keeps it open
//!   ReceiveExec  <- RepartitionExec <- StepExec      one round
//!   StepExec        the last step, which streams the result
//! ```
//!
//! An *executor* is one query's share of one process. Its partitions keep blocks in mailboxes between
//! rounds, spill them when memory is short, and take up each other's work when idle. An [`Algorithm`] supplies
//! only its [`Step`]s.

mod algorithm;
mod attempts;
mod budget;
mod coordinator;
mod coordinator_exec;
#[cfg(test)]
mod damage_tests;
#[cfg(feature = "distributed")]
pub(crate) mod distributed;
mod driver;
mod driver_threads;
mod executions;
mod executor;
mod expressions;
mod holding;
mod input;
mod lease;
mod mail;
mod mailboxes;
mod metrics;
mod morsels;
mod outline;
mod partition;
mod placement;
mod portions;
mod progress;
mod runs;
mod shuffle;
mod step;
mod upkeep;
mod work_tables;

pub(crate) use algorithm::{Algorithm, InOrder, Outline};
pub(crate) use budget::{Workspace, partitions_for};
pub(crate) use coordinator::Coordinator;
pub(crate) use coordinator_exec::{CoordinatorExec, UsualBatchSize};
pub(crate) use executions::{Executions, merged};
pub(crate) use executor::spill_blocks;
pub(crate) use expressions::{expr_from_bytes, expr_to_bytes};
pub(crate) use holding::Holding;
pub(crate) use input::InputBatch;
pub(crate) use mailboxes::{
    BLOCKS, Block, Buckets, Columns, Keyed, Mailbox, PINNED, PartitionId, block, concat_blocks,
    mailbox,
};
pub(crate) use metrics::Counter;
pub(crate) use outline::{mirror, snapshot};
pub(crate) use partition::Partition;
pub(crate) use placement::workers_of;
pub(crate) use portions::is_plain_scan;
pub use progress::{Progress, StepProgress};
pub(crate) use runs::Runs;
pub(crate) use step::{AnyStep, Step, StepKind, StepLists, steps};
pub(crate) use work_tables::WorkTables;
