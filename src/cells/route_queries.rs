//! Sends each query to the cell where its search starts.
//!
//! Any cell would give the right result. One with fewer than k rows gives a bound that excludes
//! nothing, so it is passed over where there is another.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::partition::rows_by_pivot;
use serde::{Deserialize, Serialize};

use super::route::chunks_to_route;
use super::{CellId, Directory};
use crate::input::{Numbering, Role, Rows, UNMATCHED};
use crate::lanes::{Lane, Mailbox, Step, Topic, Workspace};

pub(crate) fn routed_queries(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::RoutedQueries).cell(cell.0)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RouteQueries {
    pub directory: Arc<Directory>,
    pub k: u64,
    pub numbering: Option<Numbering>,
    pub keeps_unmatched: bool,
    pub workspace: Workspace,
}

impl RouteQueries {
    /// Whether every query goes to its nearest pivot that has rows.
    pub fn is_fenced(&self) -> bool {
        self.directory.cells.iter().all(|cell| cell.contents.rows >= self.k)
    }

    /// The cells of these pivots that take queries.
    fn hosts(&self, pivots: Range<u32>) -> Vec<CellId> {
        let (cells, rows) =
            (self.directory.cells_around(pivots), |id| self.directory.cell(id).contents.rows);
        let enough = cells.clone().map(rows).max().unwrap_or(0).min(self.k);
        cells.filter(|&id| rows(id) >= enough).collect()
    }

    /// Of the parts of one pivot, a query goes to the one with the nearest box.
    fn send(&self, lane: &Lane, queries: &Rows, parts: &[CellId]) -> Result<()> {
        let (directory, metric) = (&self.directory, self.directory.metric);
        let send = |to: CellId, queries: &Rows| {
            lane.send(directory.cell(to).lane, routed_queries(to), queries)
        };
        if let [only] = parts {
            return send(*only, queries);
        }
        let mut nearest = Vec::with_capacity(queries.len());
        queries.places.for_each_piece(metric, |points| {
            nearest.extend(points.rows().filter_map(|point| {
                let gaps = parts
                    .iter()
                    .map(|&part| directory.cell(part).contents.bounds.length_to(point, metric));
                (0u32..).zip(gaps).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(part, _)| part)
            }));
        });
        let members = parts
            .iter()
            .zip(rows_by_pivot(&nearest, parts.len()))
            .filter(|(_, rows)| !rows.is_empty());
        members.into_iter().try_for_each(|(&part, members)| send(part, &queries.subset(members)?))
    }
}

impl Step for RouteQueries {
    const NAME: &str = "RouteQueriesExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let (directory, atlas) = (&self.directory, &self.directory.atlas);
        let router = atlas.router(directory.metric, |pivots| {
            let mut pivots: Vec<_> =
                self.hosts(pivots).into_iter().map(|id| directory.cell(id).pivot).collect();
            pivots.dedup();
            pivots
        });
        // Unmatched queries keep their provisional numbers.
        for queries in
            chunks_to_route(lane, Role::Queries, None, atlas.pivots().len(), self.workspace)
        {
            let queries = queries?;
            let routed = match atlas.regions {
                Some(_) => lane.compute(|| Ok(router.route(&queries.places)))?,
                None => vec![(Some(lane.id.0 as u32), (0..queries.len() as u32).collect())],
            };
            for (pivot, members) in routed {
                let mut members = queries.subset(members)?;
                match pivot {
                    Some(pivot) => {
                        if let Some(numbering) = &self.numbering {
                            numbering.finish(&mut members.labels);
                        }
                        self.send(lane, &members, &self.hosts(pivot..pivot + 1))?;
                    }
                    None if self.keeps_unmatched => lane.keep(UNMATCHED, &members.labels)?,
                    None => {}
                }
            }
        }
        Ok(())
    }
}
