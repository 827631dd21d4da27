//! Sorts rows that are to be numbered.
//!
//! DataFusion's own sort sets memory aside that a call beneath it may already hold, so this one takes
//! its share as a call does.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{SortColumn, lexsort_to_indices};
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

use super::Payload;
use super::payload::own_copy;
use crate::common::{Plan, estimated_rows, result_batch};
use crate::runtime::{
    Algorithm, AnyStep, Coordinator, CoordinatorExec, Outline, Partition, Runs, Step, StepKind,
    Workspace, concat_blocks, steps,
};

const STEPS: &[StepKind] = steps![SortRows];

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
    let sorting = Arc::new(Sorting { input: Arc::new(CoalescePartitionsExec::new(plan)), keys });
    let config = config.clone().with_target_partitions(1);
    Ok(Arc::new(CoordinatorExec::new(sorting, &[STEPS], schema, &config)))
}

#[derive(Debug)]
struct Sorting {
    /// Coalesced, so that one partition reads it, in this process.
    input: Plan,
    keys: Vec<usize>,
}

#[async_trait]
impl Algorithm for Sorting {
    fn outline(&self) -> Outline {
        let schema = self.input.schema();
        let names: Vec<_> = self.keys.iter().map(|&at| schema.field(at).name().as_str()).collect();
        Outline {
            name: "RowOrderExec",
            settings: vec![("by", format!("[{}]", names.join(", ")))],
            steps: vec![SortRows::NAME],
            inputs: vec![self.input.clone()],
            streams_input: true,
            rows: estimated_rows(&self.input),
            ..Outline::default()
        }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        /// Leaves most of the memory to the calls beneath it.
        const SHARE: usize = 4;
        let most = coordinator.claim(Workspace::ROOMY, Workspace::LEAST, "numbering rows").await?;
        let workspace = coordinator
            .claim(Workspace(most.0 / SHARE), Workspace::LEAST, "numbering rows")
            .await?;
        Ok(Arc::new(SortRows { keys: self.keys.clone(), workspace }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct SortRows {
    keys: Vec<usize>,
    workspace: Workspace,
}

impl SortRows {
    fn add_run(&self, blocks: Vec<Payload>, runs: &mut Runs<Payload>) -> Result<()> {
        let rows = concat_blocks(blocks)?;
        let key = |&at: &usize| SortColumn { values: rows.0[at].clone(), options: None };
        let order = lexsort_to_indices(&self.keys.iter().map(key).collect::<Vec<_>>(), None)?;
        // A block of each run is in memory while they merge.
        let pieces = order.values().chunks(rows.len().div_ceil(Runs::<Payload>::FAN_IN / 2));
        runs.add(pieces.map(|piece| rows.take(&UInt32Array::from(piece.to_vec()))))
    }
}

impl Step for SortRows {
    const NAME: &str = "SortRowsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (mut runs, mut waiting, mut bytes) = (Runs::new(partition, &self.keys), Vec::new(), 0);
        for batch in partition.input()? {
            let columns =
                batch?.batch.columns().iter().map(own_copy).collect::<Result<Vec<ArrayRef>>>()?;
            let rows = Payload(columns);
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
        let schema = partition.result_schema();
        runs.merge(|rows| {
            partition.emit(vec![result_batch(&schema, rows.len(), rows.0.into_iter().map(Ok))?])
        })
    }
}
