//! Exact nearest-neighbour joins as SQL table functions for Apache DataFusion.
//!
//! ```no_run
//! # async fn example() -> pknn::datafusion::error::Result<()> {
//! let ctx = pknn::datafusion::prelude::SessionContext::new();
//! pknn::register(&ctx)?;
//! ctx.sql("SELECT * FROM pknn('points.parquet', 5)").await?.show().await?;
//! # Ok(())
//! # }
//! ```

mod cells;
mod input;
mod lanes;
mod neighbors;
mod operator;
mod random_points;
mod sql;

use std::sync::Arc;

/// The version of DataFusion that [`register`] accepts.
pub use datafusion;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

/// Adds pknn's functions to a session.
///
/// They use the session's memory pool, temporary folders, object stores and `target_partitions`.
/// Inferred features and warnings go to the `log` crate, under the target `pknn`.
pub fn register(ctx: &SessionContext) -> Result<()> {
    ctx.register_udtf(sql::OPEN_INPUT, Arc::new(sql::OpenInput));
    ctx.register_relation_planner(Arc::new(sql::FunctionPlanner))
}
