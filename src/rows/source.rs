//! Plans an input for reading.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlanProperties;
use pknn_udfs::{Input, Vocabulary};

use super::{ROWS, Reading, UNUSABLE_ROWS};
use crate::common::{Plan, check_nesting, estimated_rows, state_of, with_child};
use crate::io::read::with_earlier_cuts;
use crate::runtime::{InOrder, Outline, is_plain_scan, workers_of};

/// Workers say how many threads they have only once the query runs.
const PARTITIONS_PER_WORKER: usize = 16;

/// An input's physical plan, and how to read its batches.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub plan: Plan,
    pub reading: Reading,
    pub vocabulary: Vocabulary,
}

impl Source {
    /// The outline of a function that has no other input.
    pub fn outline(&self, has_a_result_for_each_row: bool) -> Outline {
        let rows = estimated_rows(&self.plan).filter(|_| has_a_result_for_each_row);
        Outline {
            inputs: vec![self.plan.clone()],
            counters: &[ROWS, UNUSABLE_ROWS],
            rows,
            ..Outline::default()
        }
    }

    /// If rows are to be numbered, the plan's partitions, one after another, are in the order of
    /// a sequential read.
    pub async fn plan(session: &dyn Session, input: &Input, reading: Reading) -> Result<Self> {
        check_nesting(input.plan.schema().as_arrow())
            .map_err(|why| plan_datafusion_err!("{}: {why}", reading.layout.function))?;
        let is_numbered = reading.layout.id.is_none();
        let mut state = if is_numbered { in_order(session)? } else { state_of(session)?.clone() };
        // A filter that one run has tightened would drop rows from the next, such as a retry.
        let optimizer = &mut state.config_mut().options_mut().optimizer;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        let mut partitions = session.config().target_partitions();
        if let Some(workers) = workers_of(session.config()) {
            partitions = workers.count() * partitions.max(PARTITIONS_PER_WORKER);
            // It would keep a scan from being sent to the workers.
            optimizer.enable_round_robin_repartition = false;
        }
        if !is_numbered && state.config().get_extension::<InOrder>().is_none() {
            state.config_mut().options_mut().execution.target_partitions = partitions;
        }
        let mut plan = state.create_physical_plan(&input.plan).await?;
        if is_numbered && is_plain_scan(&plan) {
            plan = in_consecutive_ranges(&plan, partitions, session.config_options())?;
        }
        if input.path.is_some() {
            plan = with_earlier_cuts(plan)?;
        }
        let vocabulary = reading.layout.vocabulary_in(input);
        Ok(Self { plan, reading, vocabulary })
    }
}

/// Cuts a plain scan into byte ranges that follow each other, unless it has a limit or a sort order.
fn in_consecutive_ranges(plan: &Plan, partitions: usize, options: &ConfigOptions) -> Result<Plan> {
    match plan.children()[..] {
        _ if plan.fetch().is_some() || plan.output_ordering().is_some() => Ok(plan.clone()),
        [child] => with_child(plan, in_consecutive_ranges(child, partitions, options)?),
        _ => Ok(plan.repartitioned(partitions, options)?.unwrap_or_else(|| plan.clone())),
    }
}

/// A session whose plans give their rows in one sequence.
pub(crate) fn in_order(session: &dyn Session) -> Result<SessionState> {
    let mut state = state_of(session)?.clone();
    state.config_mut().options_mut().execution.target_partitions = 1;
    // A join that spills would give its rows in another order.
    state.config_mut().options_mut().optimizer.repartition_joins = false;
    state.config_mut().set_extension(Arc::new(InOrder));
    Ok(state)
}

/// The plan with the types that it will run with. Until then, a union or a `CASE` claims those of
/// its first branch.
pub(crate) fn coerced(session: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {})
}
