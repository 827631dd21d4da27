//! Support for rows that no bound rules out: each process gets one copy of every cell, and each
//! cell's queries search the others in turn.
//!
//! Bounds would cost a copy of every row for each cell.

use datafusion::error::Result;
use pknn_kernels::Kernel;
use serde::{Deserialize, Serialize};

use super::{Arranged, CellId, Limits, Request, Search, Sourcing, queries_of};
use crate::rows::Rows;
use crate::runtime::{Coordinator, Mailbox, Partition, Step};

const PROBES_PER_CELL: usize = 32;
/// Bounds serve if they cross under one cell in this many.
const CROSSED_SHARE: u64 = 4;

/// Counts the other cells that a few rows' balls cross, and those that they might have.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ProbeBorders(Search);

impl Step for ProbeBorders {
    const NAME: &str = "ProbeBordersExec";
    type Report = [u64; 2];

    fn run(&self, partition: &Partition) -> Result<[u64; 2]> {
        let (search, mut counts) = (&self.0, [0; 2]);
        let (metric, limits) = (
            search.directory.metric,
            Limits { k: search.limits.k.or(Some(1)), ..search.limits.without_ties() },
        );
        search.directory.for_each_cell(partition, |partition, home| {
            let surroundings = search.directory.surroundings(home);
            if surroundings.is_empty() {
                return Ok(());
            }
            let cell = search.read_cell(partition, home)?;
            let (coordinates, mut scratch) = (&cell.rows().coordinates, Vec::new());
            let spaced =
                (0..coordinates.len()).step_by(coordinates.len().div_ceil(PROBES_PER_CELL));
            let slice = Vec::from_iter(spaced.map(|row| row..row + 1));
            let request = Request { is_own: true, limits, ..search.request(coordinates, &slice) };
            let found = partition.compute(|| request.search_all(partition, &cell))?;
            for (row, list) in queries_of(&slice).zip(found.lists()) {
                let reach = metric.reach(search.limits.radius(&found.distances[list]));
                let center = coordinates.stored(metric).row(row, &mut scratch);
                counts[0] += surroundings.crossed(center, reach).count() as u64;
                counts[1] += surroundings.len() as u64;
            }
            Ok(())
        })?;
        Ok(counts)
    }
}

/// Where the rows of a shared `mailbox` are.
pub(super) fn shared_rows(mailbox: Mailbox<Rows>) -> Mailbox<Arranged> {
    mailbox.part(1).of_type()
}

/// The bytes of their widest payload.
pub(super) fn shared_width(mailbox: Mailbox<Rows>) -> Mailbox<Vec<u64>> {
    mailbox.part(2).of_type()
}

pub(super) fn share_rows(
    partition: &Partition,
    mailbox: Mailbox<Rows>,
    rows: &Arranged,
) -> Result<()> {
    partition.share(shared_width(mailbox), &vec![rows.rows.payload.widest() as u64])?;
    partition.share(shared_rows(mailbox), rows)
}

impl Search {
    /// For an exact search of dense rows under a geometric metric.
    pub(super) async fn choose_sourcing(&self, coordinator: &Coordinator) -> Result<Sourcing> {
        if self.directory.kernel == Kernel::KdTree || self.directory.cell_count() == 1 {
            return Ok(Sourcing::Bounds);
        }
        let reports = coordinator.run(ProbeBorders(self.clone())).await?;
        let [crossed, others] =
            [0, 1].map(|at| reports.iter().map(|counts| counts[at]).sum::<u64>());
        Ok(if crossed * CROSSED_SHARE > others { Sourcing::Shared } else { Sourcing::Bounds })
    }

    /// Drops what an earlier search has shared in `mailbox`.
    pub(super) fn forget_shared(
        &self,
        partition: &Partition,
        mailbox: fn(CellId) -> Mailbox<Rows>,
    ) {
        for mailbox in self.directory.ids().map(mailbox) {
            partition.discard(shared_rows(mailbox));
            partition.discard(shared_width(mailbox));
        }
    }
}
