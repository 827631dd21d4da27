//! `dedup`: a row is a duplicate if an earlier survivor is within the distance.
//!
//! That rule is sequential, but only among rows that a chain of near rows connects: a *component*. Those
//! are DBSCAN's clusters where two rows make a core, and most rows are in none.
//!
//! ```text
//! components  DBSCAN's rounds
//! gather      each component's rows go to one cell, with their *ranks*
//! emit        the cell sorts them, on disk if need be, and takes each component in order
//! ```

mod gather;
mod survivors;
mod sweep;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::Arguments;
use pknn_udfs::density::DedupCall;
use serde::{Deserialize, Serialize};

use self::gather::{GatherComponents, alone};
use super::dbscan::{ROUNDS, find_clusters};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::{LOADING, Loaded, PerRow, Unmatched};
use crate::runtime::{Coordinator, Outline, Partition, Step, StepLists, steps};
use crate::search::locations::Representative;
use crate::search::{
    CellId, CellSearch, Condition, Inputs, LastStep, Limits, NeighborhoodFunction, Neighbors,
    SEARCHING, Search,
};

pub(crate) const STEPS: StepLists =
    &[LOADING, SEARCHING, ROUNDS, steps![GatherComponents, LastStep<Dedup>]];
const CORE_SIZE: u32 = 2;

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(DedupCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for DedupCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn takes_filters(&self) -> bool {
        self.space.recall == 1.0
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (mut inputs, output) = Inputs::plan_per_row(
            session,
            &self.space,
            &selection.columns,
            &selection.filters,
            self.prefer,
        )
        .await?;
        let function = Dedup {
            max_distance: self.max_distance,
            prefers: self.prefer.is_some(),
            condition: inputs.condition.take(),
            output,
        };
        Planned::rounds(CellSearch { function, inputs })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Dedup {
    max_distance: f64,
    /// Whether the payload ends in the column to prefer rows by.
    prefers: bool,
    /// Components are found without it.
    condition: Option<Condition>,
    output: PerRow,
}

#[async_trait]
impl NeighborhoodFunction for Dedup {
    const LAST_STEP: &str = "EmitDuplicatesExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        let mut settings = vec![("max_distance", self.max_distance.to_string())];
        settings.extend(self.condition.as_ref().map(|it| ("condition", it.text())));
        let steps = ROUNDS.iter().map(|step| step.name).chain([GatherComponents::NAME]).collect();
        Outline { name: "DedupExec", settings, steps, rows, ..Outline::default() }
    }

    fn neighbors(&self) -> Neighbors {
        Neighbors::Locations(Representative::CountAndId, None)
    }

    fn limits(&self, _: usize) -> Option<Limits> {
        Some(Limits::within(None, self.max_distance))
    }

    fn core_size(&self) -> Option<usize> {
        Some(CORE_SIZE as usize)
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        _: Option<&Loaded>,
    ) -> Result<Search> {
        find_clusters(coordinator, &search, CORE_SIZE, 1, true).await?;
        coordinator.run(GatherComponents { search: search.clone(), prefers: self.prefers }).await?;
        Ok(search)
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        for payload in partition.drain(alone(home)) {
            self.output.emit_batch(partition, &payload?, None)?;
        }
        sweep::emit_components(partition, search, home, self.condition.as_ref(), &self.output)
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.output.emit_unmatched(partition, unmatched)
    }
}
