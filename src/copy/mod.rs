//! `COPY` that is all or nothing, and safe to run again.
//!
//! ```text
//! statement  takes the statement over, and chooses the sink, the mode and the scope
//! demux      deals the rows to files, which the sink encodes
//! staging    keeps those files out of sight: on a `disk`, or as unfinished `uploads`
//! commit     finds the `existing` files, then shows the new ones and removes the old
//! ```

mod commit;
mod demux;
mod disk;
mod disk_file;
mod endings;
mod existing;
mod hive;
mod record_sink;
mod scope;
mod sinks;
mod stage;
mod staging;
mod staging_store;
mod statement;
mod sweep;
mod uploads;

pub(crate) use commit::{CommitExec, finish_commits};
pub(crate) use endings::{default_to_parquet, register_endings};
pub(crate) use stage::StageExec;
pub(crate) use statement::TakeOverCopy;
