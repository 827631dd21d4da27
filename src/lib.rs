//! Exact nearest-neighbour joins, outlier scores and clustering as SQL table functions for
//! Apache DataFusion.
//!
//! ```no_run
//! # async fn example() -> pknn::datafusion::error::Result<()> {
//! let ctx = pknn::datafusion::prelude::SessionContext::new();
//! pknn::register(&ctx)?;
//! ctx.sql("SELECT * FROM pknn('points.parquet', 5)").await?.show().await?;
//! # Ok(())
//! # }
//! ```
//!
//! [`call()`] makes the same call without SQL.

// What only a missing feature would use stays, rather than have a condition on every item.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod call;
#[cfg(feature = "cli")]
pub mod cli;
mod common;
mod functions;
mod io;
mod memory;
mod planner;
mod rows;
mod runtime;
mod search;
#[cfg(feature = "cli")]
mod setup;
#[cfg(feature = "distributed")]
mod workers;

pub use call::{Call, Value, call};
/// The version of DataFusion that [`register`] accepts.
pub use datafusion;
pub use functions::signatures;
pub use memory::limit_memory;
pub use pknn_udfs::{Argument, Kind, Omitted, Signature};
pub use planner::{Options, register, register_with};
#[cfg(feature = "distributed")]
pub use {
    runtime::distributed::Security,
    workers::{Worker, use_workers},
};

/// Sets up a federation, and serves an owner's rows.
#[cfg(feature = "federation")]
pub mod federation {
    pub use crate::functions::federation::{
        Geometry, Member, MethodName, MetricName, Setup, infer_metric, make_key, serve,
    };
}

/// For a program whose session is pknn's own, as the command's is.
pub mod standalone {
    pub use crate::common::batch_bytes;
    #[cfg(feature = "cloud")]
    pub use crate::io::CloudStores;
    pub use crate::io::NonFiniteAsText;
    #[cfg(feature = "cli")]
    pub use crate::io::plot;
    pub use crate::io::write::finish_commits;
    pub use crate::planner::{parse_statements, plan_statement, session};
    pub use crate::runtime::{Progress, StepProgress};
    #[cfg(feature = "cli")]
    pub use crate::setup::{Settings, execute_plan, parse_size, plain_message, read_text};
    pub use pknn_udfs::geometry::with_geometries_as_text;
    pub use pknn_udfs::scalar_help;
}
