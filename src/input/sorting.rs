//! Sorts rows that are to be numbered.
//!
//! DataFusion's own sort sets memory aside that a call beneath it may already hold, so this one takes
//! its share as a call does.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{SortColumn, lexsort_to_indices};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

use super::Labels;
use super::labels::own_copy;
use crate::lanes::{
    Algorithm, AnyStep, Counter, Head, HeadExec, Lane, Runs, Step, Workspace, concat_blocks,
    result_batch,
};

type Plan = Arc<dyn ExecutionPlan>;

/// The first `width` columns of a plan, in one partition, in the order of the columns at `keys`.
pub(crate) fn sorted(
    plan: Plan,
    keys: Vec<usize>,
    width: usize,
    config: &SessionConfig,
) -> Result<Plan> {
    if keys.is_empty() {
        return Ok(plan);
    }
    let schema = Arc::new(plan.schema().project(&Vec::from_iter(0..width))?);
    let sorting = Sorting { input: Arc::new(CoalescePartitionsExec::new(plan)), keys, schema };
    Ok(Arc::new(HeadExec::new(Arc::new(sorting), &config.clone().with_target_partitions(1))))
}

#[derive(Debug)]
struct Sorting {
    /// Of one partition, so that one lane reads it, in this process.
    input: Plan,
    keys: Vec<usize>,
    schema: SchemaRef,
}

#[async_trait]
impl Algorithm for Sorting {
    fn name(&self) -> &'static str {
        "RowOrderExec"
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let schema = self.input.schema();
        let names: Vec<_> = self.keys.iter().map(|&at| schema.field(at).name().as_str()).collect();
        vec![("by", format!("[{}]", names.join(", ")))]
    }

    fn steps(&self) -> Vec<&'static str> {
        vec![SortRows::NAME]
    }

    fn counters(&self) -> &'static [Counter] {
        &[]
    }

    fn inputs(&self) -> Vec<Plan> {
        vec![self.input.clone()]
    }

    fn streamed_input(&self) -> Option<Plan> {
        Some(self.input.clone())
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        /// Leaves most of the memory to the calls beneath it.
        const SHARE: usize = 4;
        let most = head.claim(Workspace::ROOMY, Workspace::LEAST, "numbering rows").await?;
        let workspace =
            head.claim(Workspace(most.0 / SHARE), Workspace::LEAST, "numbering rows").await?;
        Ok(Arc::new(SortRows { keys: self.keys.clone(), workspace }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct SortRows {
    keys: Vec<usize>,
    workspace: Workspace,
}

impl SortRows {
    fn add_run(&self, blocks: Vec<Labels>, runs: &mut Runs<Labels>) -> Result<()> {
        let rows = concat_blocks(blocks)?;
        let key = |&at: &usize| SortColumn { values: rows.0[at].clone(), options: None };
        let order = lexsort_to_indices(&self.keys.iter().map(key).collect::<Vec<_>>(), None)?;
        // A block of each run is in memory while they merge.
        let pieces = order.values().chunks(rows.len().div_ceil(Runs::<Labels>::FAN_IN / 2));
        runs.add(pieces.map(|piece| rows.take(&UInt32Array::from(piece.to_vec()))))
    }
}

impl Step for SortRows {
    const NAME: &str = "SortRowsExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let (mut runs, mut waiting, mut bytes) = (Runs::new(lane, &self.keys), Vec::new(), 0);
        for batch in lane.input()? {
            let columns =
                batch?.1.columns().iter().map(own_copy).collect::<Result<Vec<ArrayRef>>>()?;
            let rows = Labels(columns);
            bytes += rows.bytes();
            waiting.extend((rows.len() > 0).then_some(rows));
            if bytes >= 2 * self.workspace.chunk_bytes() && !waiting.is_empty() {
                self.add_run(std::mem::take(&mut waiting), &mut runs)?;
                bytes = 0;
            }
        }
        if !waiting.is_empty() {
            self.add_run(waiting, &mut runs)?;
        }
        let schema = lane.result_schema();
        runs.merge(|rows| {
            lane.emit(vec![result_batch(&schema, rows.len(), rows.0.into_iter().map(Ok))?])
        })
    }
}
