//! A union labels all its rows with one branch's CRS, so a table or file made from it would be wrong.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use pknn_udfs::geometry::{REPROJECT, check_same_crs, crs_of};
use pknn_udfs::lineage::ancestry;
use pknn_udfs::value_type;

#[derive(Debug)]
pub(super) struct OneCrsInAUnion;

impl AnalyzerRule for OneCrsInAUnion {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| {
            let LogicalPlan::Union(union) = node else { return Ok(TreeNodeRecursion::Continue) };
            let may_hold_points = |&at: &usize| {
                let kind = value_type(union.schema.field(at));
                kind.is_binary() || kind.is_nested()
            };
            for at in (0..union.schema.fields().len()).filter(may_hold_points) {
                let mut located =
                    ancestry(node, at).into_iter().filter(|field| crs_of(field).is_some());
                if let Some(first) = located.next()
                    && let Err([a, b]) = located.try_for_each(|other| check_same_crs(first, other))
                {
                    return plan_err!(
                        "a union has '{}' both in {a} and in {b}. {REPROJECT}",
                        first.name()
                    );
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(plan)
    }

    fn name(&self) -> &str {
        "pknn_one_crs"
    }
}
