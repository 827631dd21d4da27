//! Sends each row of the base to the partition of its pivot. No later step moves whole cells.

use datafusion::error::Result;
use pknn_kernels::{Kernel, Metric};
use serde::{Deserialize, Serialize};

use super::directory::{Cell, Contents, Directory, routed};
use super::pivot_map::PivotMap;
use crate::rows::{Numbering, Role, Rows, THINNED, drain_scanned};
use crate::runtime::{Coordinator, Partition, PartitionId, Step, Workspace};

/// Rows are routed in chunks that give the average pivot a message of this size.
const MESSAGE_BYTES: usize = 64 << 10;
const MIN_CHUNK_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(super) pivot_map: PivotMap,
    /// For each pivot.
    pub(super) owners: Vec<PartitionId>,
    pub(super) metric: Metric,
    pub(super) numbering: Option<Numbering>,
    pub(super) workspace: Workspace,
}

impl Route {
    pub(super) async fn rows(self, coordinator: &Coordinator, kernel: Kernel) -> Result<Directory> {
        let mut totals = vec![None; self.owners.len()];
        for report in coordinator.run(self.clone()).await? {
            for (contents, total) in report.into_iter().zip(&mut totals) {
                contents.into_iter().for_each(|contents| contents.add_to(total));
            }
        }
        let cells = (0..).zip(self.owners).zip(totals);
        let cells = cells.filter_map(|((pivot, partition), contents)| {
            Some(Cell { pivot, part: 0, part_pivot: Vec::new(), partition, contents: contents? })
        });
        Ok(Directory {
            metric: self.metric,
            kernel,
            pivot_map: self.pivot_map,
            cells: cells.collect(),
        })
    }
}

/// The partition's scanned rows, in chunks to share out among so many pivots.
pub(crate) fn chunks_to_route(
    partition: &Partition,
    role: Role,
    numbering: Option<&Numbering>,
    pivots: usize,
    workspace: Workspace,
) -> impl Iterator<Item = Result<Rows>> {
    let bytes = (pivots * MESSAGE_BYTES).max(MIN_CHUNK_BYTES).min(workspace.chunk_bytes());
    drain_scanned(partition, role, numbering, bytes)
        .inspect(|rows| partition.advance(rows.as_ref().map_or(0, Rows::len)))
}

impl Step for Route {
    const NAME: &str = "RouteExec";
    /// What the partition sent to each pivot.
    type Report = Vec<Option<Contents>>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        partition.discard(THINNED);
        let (router, pivots) =
            (self.pivot_map.router(self.metric, Vec::from_iter), self.owners.len());
        let mut sent = vec![None; pivots];
        for rows in
            chunks_to_route(partition, Role::Base, self.numbering.as_ref(), pivots, self.workspace)
        {
            let rows = rows?;
            let parcel = |pivot, rows: Rows| (pivot, Contents::of(&rows, self.metric), rows);
            let parcels: Vec<_> = partition.compute(|| match self.pivot_map.regions {
                None => Ok((0..pivots as u32).map(|pivot| parcel(pivot, rows.clone())).collect()),
                Some(_) => (router.route(&rows.coordinates).into_iter())
                    .filter_map(|(pivot, members)| Some((pivot?, members)))
                    .map(|(pivot, members)| Ok(parcel(pivot, rows.subset(members)?)))
                    .collect(),
            })?;
            for (pivot, contents, members) in parcels {
                contents.add_to(&mut sent[pivot as usize]);
                partition.send(self.owners[pivot as usize], routed(pivot), &members)?;
            }
        }
        Ok(sent)
    }
}
