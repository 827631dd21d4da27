//! The coordinator's part in a search.

use datafusion::error::Result;

use super::initial::InitialSearch;
use super::support::SendSupport;
use super::{Search, Sourcing};
use crate::rows::Loaded;
use crate::runtime::Coordinator;
use crate::search::cells::RouteQueries;

impl Search {
    /// Brings every query to a cell, and every cell its support, or else its lists.
    pub async fn exchange(
        &self,
        coordinator: &Coordinator,
        queries: Option<&Loaded>,
    ) -> Result<()> {
        let mut is_fenced = true;
        if let Some(queries) = queries {
            let step = RouteQueries {
                directory: self.directory.clone(),
                k: self.limits.k.unwrap_or(1) as u64,
                numbering: queries.numbering.clone(),
                keeps_unmatched: self.keeps_unmatched,
                workspace: self.workspace,
            };
            is_fenced = step.is_fenced();
            coordinator.run(step).await?;
        }
        if let Sourcing::Overlap(Some(sharding)) = &self.sourcing {
            return sharding.exchange(coordinator, self).await;
        }
        let mut areas = vec![None; self.directory.cell_count()];
        for (cell, area) in
            coordinator.run(InitialSearch(self.clone())).await?.into_iter().flatten()
        {
            areas[cell.0 as usize] = Some(area);
        }
        coordinator.run(SendSupport { search: self.clone(), areas, is_fenced }).await.map(drop)
    }
}
