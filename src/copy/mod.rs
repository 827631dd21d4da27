//! Atomic `COPY`. DataFusion's sinks finish their files even when their input fails, so they write
//! under hidden names, and the files get their real names only once everything has succeeded.

mod commit;
mod stage;
mod staging_store;
mod target;
mod unfinished;

pub(crate) use commit::CommitExec;
pub(crate) use stage::StageExec;
pub(crate) use target::Target;
