//! Sends each row to the lane of its nearest pivot. No later step moves whole cells.

use datafusion::error::Result;
use pknn_kernels::InstructionSet;
use pknn_kernels::pivots::{Pivots, rows_by_pivot};
use serde::{Deserialize, Serialize};

use super::directory::{Cell, Contents, Directory, routed};
use crate::input::{Numbering, Rows, SCANNED, THINNED};
use crate::lanes::{Head, Lane, LaneId, Step, Workspace};

/// Rows are routed in chunks that give the average pivot a message of this size.
const MESSAGE_BYTES: usize = 64 << 10;
const MIN_CHUNK_BYTES: usize = 2 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    dims: usize,
    pivots: Vec<f64>,
    owners: Vec<LaneId>,
    numbering: Option<Numbering>,
    workspace: Workspace,
}

impl Route {
    pub(super) async fn rows(
        head: &Head,
        pivots: Pivots,
        owners: Vec<LaneId>,
        numbering: Option<Numbering>,
        workspace: Workspace,
    ) -> Result<Directory> {
        let (dims, pivots) = (pivots.points().dims(), pivots.points().values().to_vec());
        let step =
            Self { dims, pivots: pivots.clone(), owners: owners.clone(), numbering, workspace };
        let mut totals = vec![None; owners.len()];
        for report in head.run(step).await? {
            for (contents, total) in report.into_iter().zip(&mut totals) {
                contents.into_iter().for_each(|contents| contents.add_to(total));
            }
        }
        let cells = (0..).zip(owners).zip(totals);
        let cells = cells.filter_map(|((pivot, lane), contents)| {
            Some(Cell { pivot, part: 0, lane, contents: contents? })
        });
        Ok(Directory { dims, pivots, cells: cells.collect() })
    }
}

/// The rows of each pivot that has any.
pub(super) fn scatter(
    lane: &Lane,
    rows: &Rows,
    pivots: &Pivots,
) -> Result<Vec<(usize, Rows, Contents)>> {
    let count = pivots.points().len();
    lane.compute(|| {
        if count == 1 {
            return Ok(vec![(0, rows.clone(), Contents::of(rows))]);
        }
        let cells = rows_by_pivot(&pivots.nearest(rows.points(), InstructionSet::best()), count);
        let cells = cells.into_iter().enumerate().filter(|(_, members)| !members.is_empty());
        cells
            .map(|(pivot, members)| {
                let members = rows.take(members)?;
                let contents = Contents::of(&members);
                Ok((pivot, members, contents))
            })
            .collect()
    })
}

impl Step for Route {
    const NAME: &str = "RouteExec";
    /// What the lane sent to each pivot.
    type Report = Vec<Option<Contents>>;

    fn run(&self, lane: &Lane) -> Result<Self::Report> {
        lane.discard(THINNED);
        let pivots = Pivots::restore(self.pivots.clone(), self.dims);
        let chunk_bytes = (self.owners.len() * MESSAGE_BYTES)
            .max(MIN_CHUNK_BYTES)
            .min(self.workspace.chunk_bytes());
        let mut sent = vec![None; self.owners.len()];
        for rows in lane.drain_chunks(SCANNED, chunk_bytes) {
            let rows = match &self.numbering {
                Some(numbering) => numbering.finish(rows?),
                None => rows?,
            };
            for (pivot, members, contents) in scatter(lane, &rows, &pivots)? {
                contents.add_to(&mut sent[pivot]);
                lane.send(self.owners[pivot], routed(pivot as u32), &members)?;
            }
        }
        Ok(sent)
    }
}
