//! The last pass over a physical plan: moves what it can onto the workers, and makes `COPY` atomic.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::copy::{CommitExec, StageExec, Target};
use crate::lanes::HeadExec;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct Rewrite;

impl PhysicalOptimizerRule for Rewrite {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewrite = |plan: Plan| {
            let replacement =
                if works_on_any_share(&plan) { onto_workers(&plan)? } else { staged_copy(&plan)? };
            Ok(replacement.map_or(Transformed::no(plan), Transformed::yes))
        };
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

fn onto_workers(plan: &Plan) -> Result<Option<Plan>> {
    let Some(head) = plan.children()[0].downcast_ref::<HeadExec>() else { return Ok(None) };
    Ok(head.followed_by(std::slice::from_ref(plan))?.map(|head| Arc::new(head) as Plan))
}

fn staged_copy(plan: &Plan) -> Result<Option<Plan>> {
    let Some(target) = Target::of(plan) else { return Ok(None) };
    // On an object store a rename is a copy, which other statements should not start paying for.
    if target.url.scheme() != "file" && !plan.exists(|node| Ok(node.is::<HeadExec>()))? {
        return Ok(None);
    }
    let stage = Arc::new(StageExec::new(uuid::Uuid::new_v4().as_u128(), plan.clone()));
    let tag = stage.tag;

    let mut source = plan.children()[0];
    if source.is::<CoalescePartitionsExec>() && source.fetch().is_none() {
        source = source.children()[0];
    }
    let mut writer: Plan = stage.clone();
    if let Some(head) = source.downcast_ref::<HeadExec>()
        && target.suits_many_writers
        && let Some(head) = head.followed_by(&[
            Arc::new(CoalescePartitionsExec::new(source.clone())),
            plan.clone(),
            stage,
        ])?
    {
        writer = Arc::new(head);
    }
    Ok(Some(Arc::new(CommitExec::new(tag, target.url, plan.schema(), writer))))
}
