//! Keeps a whole statement within a memory limit, by DataFusion's own spilling operators.
//!
//! ```text
//! pool        decides who must spill
//! rules       put the operators below in a plan, by its `estimates`
//! batch_size  makes batches small enough for all that are in flight
//! sort        sizes a sort's batches by their bytes
//! join        merges sorted sides where a hash table does not fit
//! window      counts what a window holds
//! ```

mod batch_size;

mod estimates;
mod join;
mod pool;
mod rules;
mod sort;
mod window;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionContext;

use self::pool::SharedPool;
use self::rules::{FitInMemory, PartitionLargeJoins};
use crate::runtime::partitions_for;

/// A merge of spilled runs takes all the memory that it is allowed, at four batches for each.
const MERGED_RUNS: usize = 12;
/// DataFusion's rule that adds the shuffles and sorts which operators ask for.
const ADDS_SHUFFLES: &str = "EnsureRequirements";

/// Has the session's statements share `bytes` of memory, and spill what does not fit.
///
/// It replaces the session's memory pool with one in which sorts, groups, joins and pknn's functions leave
/// each other room, and adds the settings and plan rules that go with it. It lowers
/// `target_partitions` to one for each 32 MB. Call it before any query runs: it drops statements that were prepared before it.
pub fn limit_memory(ctx: &SessionContext, bytes: usize) -> Result<()> {
    let mut state = ctx.state();
    let threads = partitions_for(state.config().target_partitions(), bytes);
    let pool = Arc::new(SharedPool::new(bytes, threads));
    let runtime = RuntimeEnvBuilder::from_runtime_env(state.runtime_env());
    let runtime = runtime.with_memory_pool(pool).build_arc()?;
    runtime.disk_manager.set_max_spill_merge_fan_in(MERGED_RUNS);

    let execution = &mut state.config_mut().options_mut().execution;
    execution.target_partitions = threads;
    // The pool keeps room for every merge.
    execution.sort_spill_reservation_bytes = 0;
    // Joined batches may take a little more, which a sort can no longer make room for.
    execution.sort_in_place_threshold_bytes = 0;
    execution.sort_pushdown_buffer_capacity =
        execution.sort_pushdown_buffer_capacity.min(bytes / 64);

    let mut rules = state.physical_optimizers().to_vec();
    rules.retain(|rule| ![PartitionLargeJoins::NAME, FitInMemory::NAME].contains(&rule.name()));
    if let Some(at) = rules.iter().position(|rule| rule.name() == ADDS_SHUFFLES) {
        rules.insert(at, Arc::new(PartitionLargeJoins { limit: bytes }));
    }
    rules.push(Arc::new(FitInMemory { limit: bytes }));

    let builder = SessionStateBuilder::new_from_existing(state).with_session_id(ctx.session_id());
    *ctx.state_ref().write() =
        builder.with_runtime_env(runtime).with_physical_optimizer_rules(rules).build();
    Ok(())
}
