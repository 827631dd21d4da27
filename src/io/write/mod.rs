//! `COPY` that is all or nothing, and safe to run again.
//!
//! ```text
//! target     chooses the sink and the mode
//! demux      deals the rows to files, which an `encoder` fills
//! staging    keeps those files out of sight: on a `disk`, or as unfinished `uploads`
//! commit     finds the `existing` files, then shows the new ones and removes the old
//! ```

mod commit;
mod demux;
mod disk;
mod disk_file;
mod encoder;
mod existing;
mod factories;
mod geometries;
mod hive;
mod overflow;
mod parquet_file;
mod parquet_tuning;
mod record_sink;
mod sinks;
mod stage;
mod staging;
mod staging_store;
mod sweep;
mod target;
mod uploads;

pub(crate) use commit::CommitExec;
pub use commit::finish_commits;
pub(crate) use factories::{default_to_parquet, is_known, register_endings};
pub(crate) use geometries::with_encoded_geometries;
pub(crate) use stage::StageExec;
pub(crate) use target::Target;
