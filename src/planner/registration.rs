//! Adds pknn's planner, rules and functions to a session.

use std::sync::Arc;

use datafusion::common::config_err;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::prelude::SessionContext;

use super::Options;
use super::carrier::{LEND_SESSION, LendSession};
use super::copy::TakeOverCopy;
use super::joins::{NumberPairs, RankLaterals, RewriteJoins, Settings};
use super::pending::BindCalls;
use super::relations::FunctionPlanner;
use super::rewrite::Rewrite;
use crate::io::write::register_endings;

/// Adds pknn's functions to a session, unless it has them.
///
/// They use the session's memory pool, temporary folders, object stores and `target_partitions`.
/// Inferred features and warnings go to the `log` crate, under the target `pknn`. A function of the
/// host's keeps its name.
///
/// Joins by a distance in plain SQL run as `pknn_join`, unless `pknn.rewrite_joins` is set to false.
///
/// The session's `COPY` also becomes all or nothing, and needs `OPTIONS (mode 'overwrite')` or
/// `OPTIONS (mode 'append')` for a folder that holds data.
pub fn register(ctx: &SessionContext) -> Result<()> {
    let known = ctx.copied_config().get_extension::<Options>();
    register_with(ctx, known.map_or_else(Options::default, |known| *known))
}

/// As [`register`], with other options. Fails if the session has pknn with different ones.
pub fn register_with(ctx: &SessionContext, options: Options) -> Result<()> {
    let state = ctx.state();
    if let Some(known) = state.config().get_extension::<Options>() {
        if *known != options {
            return config_err!("pknn is registered already, with {known:?}.");
        }
        // A configuration alone may have been copied from another session.
        if state.table_functions().contains_key(LEND_SESSION) {
            return Ok(());
        }
    }
    let rule = Arc::new(Rewrite { stages_inserts: options.has_safe_copy });
    let builder = SessionStateBuilder::new_from_existing(state).with_session_id(ctx.session_id());
    let mut state = builder
        .with_optimizer_rule(Arc::new(RewriteJoins))
        .with_physical_optimizer_rule(rule)
        .with_physical_optimizer_rule(Arc::new(NumberPairs))
        .build();
    state.config_mut().options_mut().extensions.insert(Settings::default());
    state.config_mut().set_extension(Arc::new(options));
    state.add_analyzer_rule(Arc::new(BindCalls));
    state.add_analyzer_rule(Arc::new(RankLaterals));
    if options.has_safe_copy {
        state.add_analyzer_rule(Arc::new(TakeOverCopy));
        register_endings(&mut state)?;
    }
    for function in pknn_udfs::scalar_functions() {
        if !state.scalar_functions().contains_key(function.name()) {
            state.register_udf(function)?;
        }
    }
    for function in pknn_udfs::aggregate_functions() {
        if !state.aggregate_functions().contains_key(function.name()) {
            state.register_udaf(function)?;
        }
    }
    *ctx.state_ref().write() = state;
    ctx.register_udtf(LEND_SESSION, Arc::new(LendSession));
    ctx.register_relation_planner(Arc::new(FunctionPlanner))
}
