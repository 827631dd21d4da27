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

mod algorithms;
mod balance;
mod blocking;
mod cells;
mod cli;
mod cluster;
mod clustering;
mod copy;
mod density;
mod federation;
#[cfg(test)]
mod fuzzing;
mod input;
mod lanes;
mod lsh;
mod model_table;
mod neighbors;
mod non_finite;
mod operator;
mod per_row;
mod progress;
mod random_points;
mod rewrite;
mod search;
mod sql;
mod text;

use std::sync::Arc;

/// The `pknn` program's `main`, and no part of the library's interface.
#[doc(hidden)]
pub use cli::run as __main;
pub use cluster::{Security, Worker, use_workers};
/// The version of DataFusion that [`register`] accepts.
pub use datafusion;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionContext;

/// Adds pknn's functions to a session.
///
/// They use the session's memory pool, temporary folders, object stores and `target_partitions`.
/// Inferred features and warnings go to the `log` crate, under the target `pknn`.
///
/// The session's `COPY` also becomes all or nothing, and needs `OPTIONS (mode 'overwrite')` or
/// `OPTIONS (mode 'append')` for a folder that holds data.
pub fn register(ctx: &SessionContext) -> Result<()> {
    let (state, rule) = (ctx.state(), Arc::new(rewrite::Rewrite));
    if state.physical_optimizers().iter().any(|known| known.name() == rule.name()) {
        return Ok(());
    }
    let builder = SessionStateBuilder::new_from_existing(state).with_session_id(ctx.session_id());
    let mut state = builder.with_physical_optimizer_rule(rule).build();
    state.add_analyzer_rule(Arc::new(copy::TakeOverCopy));
    copy::register_endings(&mut state)?;
    *ctx.state_ref().write() = state;
    register_scalars(ctx);
    ctx.register_udtf(sql::OPEN_INPUT, Arc::new(sql::OpenInput));
    ctx.register_relation_planner(Arc::new(sql::FunctionPlanner))
}

fn register_scalars(ctx: &SessionContext) {
    for function in pknn_udfs::scalar_functions() {
        ctx.register_udf(Arc::unwrap_or_clone(function));
    }
}
