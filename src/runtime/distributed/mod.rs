//! Runs the partitions on other processes, through datafusion-distributed.

mod channels;
mod codec;
mod greeting;
mod operators;
mod own_token;
mod security;
mod settings;
mod worker;
mod worker_group;
mod worker_list;

pub(crate) use codec::{expr_from_bytes, expr_to_bytes};
pub use security::Security;
pub(crate) use worker::WorkerServer;
pub(crate) use worker_list::attach_workers;
