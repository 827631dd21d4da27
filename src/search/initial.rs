//! Searches the queries on each cell's border, and tells the other cells what they need.
//!
//! Only radii are kept. The last step searches again, which costs less than holding results.

use datafusion::error::Result;
use pknn_kernels::partition::SupportArea;
use serde::{Deserialize, Serialize};

use super::border::Border;
use super::handover::arranged_queries;
use super::{Search, Sourcing, support};
use crate::runtime::{Partition, Step};
use crate::search::cells::{CellId, routed_queries};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct InitialSearch(pub Search);

impl Step for InitialSearch {
    const NAME: &str = "InitialSearchExec";
    type Report = Vec<(CellId, SupportArea)>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (search, mut areas) = (&self.0, Vec::new());
        if matches!(search.sourcing, Sourcing::Shared) {
            search.forget_shared(partition, support);
            return Ok(areas);
        }
        search.directory.for_each_cell(partition, |partition, home| {
            let surroundings = search.directory.surroundings(home);
            if surroundings.is_empty()
                || !(search.is_self_join || partition.holds(routed_queries(home)))
            {
                return Ok(());
            }
            let (cell, mut area) = (search.read_cell(partition, home)?, None);
            let border = Border { partition, search, home, cell: &cell, surroundings };
            if search.is_self_join {
                border.announce(&cell, &mut area)?;
            }
            for queries in search.take_queries(partition, home) {
                let queries = search.open(partition, queries?)?;
                border.announce(&queries, &mut area)?;
                partition.keep(arranged_queries(home), queries.rows())?;
            }
            areas.extend(area.map(|area| (home, area)));
            Ok(())
        })?;
        Ok(areas)
    }
}
