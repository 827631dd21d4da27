//! The head's part in a search.

use datafusion::error::Result;
use pknn_udfs::Support;

use super::{InitialSearch, Search, SendSupport};
use crate::cells::RouteQueries;
use crate::input::Loaded;
use crate::lanes::Head;

impl Search {
    /// Brings every query to a cell, and every cell its support.
    pub async fn exchange(
        &self,
        head: &Head,
        support: Support,
        queries: Option<&Loaded>,
        keeps_unmatched: bool,
    ) -> Result<()> {
        let mut is_fenced = true;
        if let Some(queries) = queries {
            let step = RouteQueries {
                directory: self.directory.clone(),
                k: self.limits.k.unwrap_or(1) as u64,
                numbering: queries.numbering.clone(),
                keeps_unmatched,
                workspace: self.workspace,
            };
            is_fenced = step.is_fenced();
            head.run(step).await?;
        }
        let mut areas = vec![None; self.directory.cell_count()];
        for (cell, area) in
            head.run(InitialSearch { search: self.clone(), support }).await?.into_iter().flatten()
        {
            areas[cell.0 as usize] = Some(area);
        }
        head.run(SendSupport { search: self.clone(), areas, is_fenced }).await.map(drop)
    }
}
