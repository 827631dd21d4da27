//! Lets an input read the rows of a recursive CTE around its call.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::execution_plan::reset_plan_states;

use crate::common::Plan;

/// The rows that recursive CTEs feed back. DataFusion offers them only to the operators that it sees.
#[derive(Clone, Debug, Default)]
pub(crate) struct WorkTables(Vec<Arc<dyn Any + Send + Sync>>);

impl WorkTables {
    /// These and `table`, if one of `inputs` reads it.
    pub fn with(&self, table: Arc<dyn Any + Send + Sync>, inputs: &[Plan]) -> Option<Self> {
        let reads = |node: &Plan| Ok(node.with_new_state(table.clone()).is_some());
        let is_read = inputs.iter().any(|input| input.exists(reads).unwrap_or(false));
        is_read.then(|| Self([&self.0[..], &[table]].concat()))
    }

    /// A copy of `input` that is ready to run. A plan that has run once would return no rows.
    pub fn ready(&self, input: &Plan) -> Result<Plan> {
        self.0.iter().try_fold(reset_plan_states(input.clone())?, |plan, table| {
            let assign = |node: Plan| {
                Ok(node
                    .with_new_state(table.clone())
                    .map_or(Transformed::no(node), Transformed::yes))
            };
            plan.transform_down(assign).data()
        })
    }
}
