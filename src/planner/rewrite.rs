//! The last pass over a physical plan: moves what it can onto the workers, and stages writes.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::common::Plan;
use crate::io::write::CommitExec;
use crate::runtime::CoordinatorExec;

#[derive(Debug)]
pub(super) struct Rewrite {
    pub stages_inserts: bool,
}

impl PhysicalOptimizerRule for Rewrite {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewrite = |plan: Plan| {
            let replacement = match plan.downcast_ref::<CommitExec>() {
                Some(commit) => commit
                    .on_workers(CoordinatorExec::followed_by)?
                    .map(|commit| Arc::new(commit) as Plan),
                None if works_on_any_share(&plan) => {
                    CoordinatorExec::followed_by(plan.children()[0], std::slice::from_ref(&plan))?
                }
                None => None,
            };
            Ok(replacement.map_or(Transformed::no(plan), Transformed::yes))
        };
        let plan =
            if self.stages_inserts { plan.transform_down(stage_inserts)?.data } else { plan };
        plan.transform_up(rewrite).data()
    }

    fn name(&self) -> &str {
        "pknn"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn works_on_any_share(plan: &Plan) -> bool {
    let aggregate = plan.downcast_ref::<AggregateExec>();
    let is_partial = aggregate.is_some_and(|aggregate| *aggregate.mode() == AggregateMode::Partial);
    is_partial || plan.is::<ProjectionExec>() || (plan.is::<FilterExec>() && plan.fetch().is_none())
}

/// A `COPY` is staged from the start. This gives an `INSERT` into files the same care.
fn stage_inserts(plan: Plan) -> Result<Transformed<Plan>> {
    if plan.is::<CommitExec>() {
        return Ok(Transformed::new(plan, false, TreeNodeRecursion::Jump));
    }
    Ok(match CommitExec::appending(&plan) {
        Some(commit) => Transformed::new(Arc::new(commit), true, TreeNodeRecursion::Jump),
        None => Transformed::no(plan),
    })
}
