//! Searches the queries on each cell's border, and tells the other cells what they need.
//!
//! Only radii are kept. The last step searches again, which costs less than holding results.

use datafusion::error::Result;
use pknn_kernels::partition::SupportArea;
use pknn_udfs::Support;
use serde::{Deserialize, Serialize};

use super::Search;
use super::border::Border;
use super::handover::arranged_queries;
use crate::cells::{CellId, routed_queries};
use crate::lanes::{Lane, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct InitialSearch {
    pub(super) search: Search,
    pub(super) support: Support,
}

impl Step for InitialSearch {
    const NAME: &str = "InitialSearchExec";
    type Report = Vec<(CellId, SupportArea)>;

    fn run(&self, lane: &Lane) -> Result<Self::Report> {
        let (search, mut areas) = (&self.search, Vec::new());
        for home in search.directory.cells_of(lane.id) {
            let surroundings = search.directory.surroundings(home);
            if surroundings.is_empty() || !(search.is_self_join || lane.holds(routed_queries(home)))
            {
                continue;
            }
            let (cell, mut area) = (search.read_cell(lane, home)?, None);
            let border =
                Border { lane, search, support: self.support, home, cell: &cell, surroundings };
            if search.is_self_join {
                border.announce(&cell, &mut area)?;
            }
            for queries in search.take_queries(lane, home) {
                let queries = search.open(lane, queries?)?;
                border.announce(&queries, &mut area)?;
                lane.keep(arranged_queries(home), queries.rows())?;
            }
            areas.extend(area.map(|area| (home, area)));
        }
        Ok(areas)
    }
}
