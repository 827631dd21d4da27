//! Sends each query to the cell where its search starts.
//!
//! Any cell would give the right result. One with fewer than k rows gives a bound that excludes
//! nothing, so it is passed over where there is another.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::route::chunks_to_route;
use super::{CellId, Directory};
use crate::rows::{Numbering, Role, Rows, UNMATCHED};
use crate::runtime::{Mailbox, Partition, Step, Workspace, mailbox};

pub(crate) fn routed_queries(cell: CellId) -> Mailbox<Rows> {
    mailbox!("routed queries").cell(cell.0)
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
    fn send(&self, partition: &Partition, queries: &Rows, parts: &[CellId]) -> Result<()> {
        let (directory, metric) = (&self.directory, self.directory.metric);
        let to = |part: u32| {
            let cell = parts[part as usize];
            (directory.cell(cell).partition, routed_queries(cell))
        };
        if let [_] = parts {
            return partition.send(to(0).0, to(0).1, queries);
        }
        let mut nearest = Vec::with_capacity(queries.len());
        queries.coordinates.for_each_piece(metric, |points| {
            nearest.extend(points.rows().filter_map(|point| {
                let gaps = parts
                    .iter()
                    .map(|&part| directory.cell(part).contents.bounds.length_to(point, metric));
                (0u32..).zip(gaps).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(part, _)| part)
            }));
        });
        partition.scatter(nearest, to, |members| queries.subset(members))
    }
}

impl Step for RouteQueries {
    const NAME: &str = "RouteQueriesExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (directory, pivot_map) = (&self.directory, &self.directory.pivot_map);
        let router = pivot_map.router(directory.metric, |pivots| {
            let mut pivots: Vec<_> =
                self.hosts(pivots).into_iter().map(|id| directory.cell(id).pivot).collect();
            pivots.dedup();
            pivots
        });
        // Unmatched queries keep their provisional numbers.
        for queries in chunks_to_route(
            partition,
            Role::Queries,
            None,
            pivot_map.pivots().len(),
            self.workspace,
        ) {
            let queries = queries?;
            let routed = match pivot_map.regions {
                Some(_) => partition.compute(|| Ok(router.route(&queries.coordinates)))?,
                None => vec![(Some(partition.id.0 as u32), (0..queries.len() as u32).collect())],
            };
            for (pivot, members) in routed {
                let mut members = queries.subset(members)?;
                match pivot {
                    Some(pivot) => {
                        if let Some(numbering) = &self.numbering {
                            numbering.finish(&mut members.payload);
                        }
                        self.send(partition, &members, &self.hosts(pivot..pivot + 1))?;
                    }
                    None if self.keeps_unmatched => partition.keep(UNMATCHED, &members.payload)?,
                    None => {}
                }
            }
        }
        Ok(())
    }
}
