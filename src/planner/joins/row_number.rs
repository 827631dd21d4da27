//! Numbers the sorted pairs of a rewritten join.
//!
//! DataFusion's window keeps a state for each partition, and here each has only k rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{concat, partition};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PlanProperties};
use futures::{StreamExt, TryStreamExt, future};

use super::fallback::FallbackExec;
use crate::common::{Plan, displayed_by_name, operator_methods, passes_rows_on};

#[derive(Debug)]
pub(in crate::planner) struct NumberPairs;

impl PhysicalOptimizerRule for NumberPairs {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            Ok(RowNumberExec::replacing(&node).map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "pknn_number_pairs"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
struct RowNumberExec {
    partition_by: Vec<Arc<dyn PhysicalExpr>>,
    input: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

fn is_above_a_search(plan: &Plan) -> bool {
    plan.is::<FallbackExec>() || matches!(plan.children()[..], [input] if is_above_a_search(input))
}

impl RowNumberExec {
    fn replacing(plan: &Plan) -> Option<Plan> {
        let window = plan.downcast_ref::<BoundedWindowAggExec>()?;
        let [numbering] = window.window_expr() else { return None };
        let call =
            numbering.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let is_alike = *call.as_any().downcast_ref::<WindowUDFExpr>()?.fun() == row_number_udwf()
            && window.input_order_mode == InputOrderMode::Sorted
            && !numbering.partition_by().is_empty();
        (is_alike && is_above_a_search(plan)).then(|| {
            Arc::new(Self {
                partition_by: numbering.partition_by().to_vec(),
                input: vec![window.input().clone()],
                properties: window.properties().clone(),
            }) as Plan
        })
    }
}

/// The last row of the batches so far.
#[derive(Default)]
struct LastRow {
    keys: Vec<ArrayRef>,
    number: u64,
}

impl LastRow {
    fn number_next(&mut self, keys: &[ArrayRef]) -> Result<ArrayRef> {
        let (rows, mut numbers) = (keys[0].len(), Vec::with_capacity(keys[0].len()));
        let border =
            self.keys.iter().zip(keys).map(|(last, key)| concat(&[last, &key.slice(0, 1)]));
        let border = border.collect::<Result<Vec<_>, _>>()?;
        let goes_on = !border.is_empty() && partition(&border)?.len() == 1;
        for run in partition(keys)?.ranges() {
            let before = if goes_on && run.start == 0 { self.number } else { 0 };
            numbers.extend(before + 1..=before + run.len() as u64);
        }
        self.keys = keys.iter().map(|key| key.slice(rows - 1, 1)).collect();
        self.number = numbers[rows - 1];
        Ok(Arc::new(UInt64Array::from(numbers)))
    }
}

displayed_by_name!(RowNumberExec);

impl ExecutionPlan for RowNumberExec {
    operator_methods!(input);
    passes_rows_on!();

    fn name(&self) -> &str {
        "RowNumberExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (partition_by, schema) = (self.partition_by.clone(), self.schema());
        let mut last = LastRow::default();
        let numbered = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let keys =
                partition_by.iter().map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
            let numbers = last.number_next(&keys.collect::<Result<Vec<_>>>()?)?;
            Ok(RecordBatch::try_new(schema.clone(), [batch.columns(), &[numbers]].concat())?)
        };
        let batches = self.input[0].execute(partition, context)?;
        let batches = batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).map(numbered);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
