//! Sends each row of the base to the lane of its pivot. No later step moves whole cells.

use datafusion::error::Result;
use pknn_kernels::{Kernel, Metric};
use serde::{Deserialize, Serialize};

use super::atlas::Atlas;
use super::directory::{Cell, Contents, Directory, routed};
use crate::input::{Numbering, Role, Rows, THINNED, drain_scanned};
use crate::lanes::{Head, Lane, LaneId, Step, Workspace};

/// Rows are routed in chunks that give the average pivot a message of this size.
const MESSAGE_BYTES: usize = 64 << 10;
const MIN_CHUNK_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(super) atlas: Atlas,
    /// For each pivot.
    pub(super) owners: Vec<LaneId>,
    pub(super) metric: Metric,
    pub(super) numbering: Option<Numbering>,
    pub(super) workspace: Workspace,
}

impl Route {
    pub(super) async fn rows(self, head: &Head, kernel: Kernel) -> Result<Directory> {
        let mut totals = vec![None; self.owners.len()];
        for report in head.run(self.clone()).await? {
            for (contents, total) in report.into_iter().zip(&mut totals) {
                contents.into_iter().for_each(|contents| contents.add_to(total));
            }
        }
        let cells = (0..).zip(self.owners).zip(totals);
        let cells = cells.filter_map(|((pivot, lane), contents)| {
            Some(Cell { pivot, part: 0, lane, contents: contents? })
        });
        Ok(Directory { metric: self.metric, kernel, atlas: self.atlas, cells: cells.collect() })
    }
}

/// The lane's scanned rows, in chunks to share out among so many pivots.
pub(crate) fn chunks_to_route(
    lane: &Lane,
    role: Role,
    numbering: Option<&Numbering>,
    pivots: usize,
    workspace: Workspace,
) -> impl Iterator<Item = Result<Rows>> {
    let bytes = (pivots * MESSAGE_BYTES).max(MIN_CHUNK_BYTES).min(workspace.chunk_bytes());
    drain_scanned(lane, role, numbering, bytes)
        .inspect(|rows| lane.advance(rows.as_ref().map_or(0, Rows::len)))
}

impl Step for Route {
    const NAME: &str = "RouteExec";
    /// What the lane sent to each pivot.
    type Report = Vec<Option<Contents>>;

    fn run(&self, lane: &Lane) -> Result<Self::Report> {
        lane.discard(THINNED);
        let (router, pivots) = (self.atlas.router(self.metric, Vec::from_iter), self.owners.len());
        let mut sent = vec![None; pivots];
        for rows in
            chunks_to_route(lane, Role::Base, self.numbering.as_ref(), pivots, self.workspace)
        {
            let rows = rows?;
            let parcel = |pivot, rows: Rows| (pivot, Contents::of(&rows, self.metric), rows);
            let parcels: Vec<_> = lane.compute(|| match self.atlas.regions {
                None => Ok((0..pivots as u32).map(|pivot| parcel(pivot, rows.clone())).collect()),
                Some(_) => (router.route(&rows.places).into_iter())
                    .filter_map(|(pivot, members)| Some((pivot?, members)))
                    .map(|(pivot, members)| Ok(parcel(pivot, rows.subset(members)?)))
                    .collect(),
            })?;
            for (pivot, contents, members) in parcels {
                contents.add_to(&mut sent[pivot as usize]);
                lane.send(self.owners[pivot as usize], routed(pivot), &members)?;
            }
        }
        Ok(sent)
    }
}
