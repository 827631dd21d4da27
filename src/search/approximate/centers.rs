//! Trains the centres by a few of Lloyd's steps on a sample. Which rows those are, and every sum, is the
//! same whoever read which row.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::Metric;
use pknn_kernels::approximate::Sampled;
use pknn_kernels::approximate::overlap::{Centers, Labeller, Moves, Sizes};
use pknn_kernels::random::hash;
use serde::{Deserialize, Serialize};

use crate::rows::{Coordinates, Loaded, Numbering, Role, row_keys, scanned};
use crate::runtime::{Coordinator, Mailbox, Partition, Step, Workspace, concat_blocks, mailbox};

const ROWS_PER_CENTER: u64 = 16;
const LLOYD_STEPS: usize = 2;
/// Enough for all threads to work on.
const BLOCK_BYTES: usize = 4 << 20;
/// The centres, their moves, and those on their way to the coordinator.
const FORMS: usize = 3;

/// One partition of each process has it all, so that only one has moves to hold.
const TRAINING: Mailbox<Coordinates> = mailbox!("training rows");

/// Sets the sample aside, and reports the rows that the centres start from.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DrawCenters {
    numbering: Option<Numbering>,
    metric: Metric,
    seed: u64,
    /// The greatest key of a starting row.
    most_key: u64,
    large_groups: Vec<u64>,
}

impl DrawCenters {
    pub(super) fn new(
        base: &Loaded,
        centers: usize,
        (metric, seed): (Metric, u64),
        large_groups: Vec<u64>,
    ) -> Self {
        let most_key = (u64::MAX / base.totals.rows).saturating_mul(centers as u64);
        Self { numbering: base.numbering.clone(), metric, seed, most_key, large_groups }
    }

    /// Gives none if chance drew no row.
    pub(super) async fn train(
        self,
        coordinator: &Coordinator,
        function: &str,
        sizes: Sizes,
    ) -> Result<Option<Arc<Centers>>> {
        let (metric, bytes) =
            (self.metric, FORMS * sizes.centers() * sizes.dims * size_of::<f64>());
        let least = Workspace(bytes * coordinator.executors() / coordinator.partitions());
        let purpose = format!(
            "{function} with a recall below 1, on this many rows of {} features,",
            sizes.dims
        );
        coordinator.claim(least, least.max(Workspace::LEAST), &purpose).await?;
        let starts: BTreeMap<_, _> = coordinator
            .run(self)
            .await?
            .into_iter()
            .flatten()
            .map(|row| (row.key, row.point))
            .collect();
        if starts.is_empty() {
            return Ok(None);
        }
        let mut centers =
            Arc::new(Centers::new(starts.values().take(sizes.centers()).map(Vec::as_slice)));
        drop(starts);
        for step in 1..=LLOYD_STEPS {
            let reports = coordinator
                .run(MoveCenters { centers: centers.clone(), metric, is_last: step == LLOYD_STEPS })
                .await?;
            let mut moves = Moves::default();
            reports.into_iter().for_each(|more| moves.add(more));
            centers = Arc::new(centers.moved(&moves));
        }
        Ok(Some(centers))
    }
}

impl Step for DrawCenters {
    const NAME: &str = "DrawCentersExec";
    type Report = Vec<Sampled>;

    fn run(&self, partition: &Partition) -> Result<Vec<Sampled>> {
        let (mut starts, mut waiting, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        let send =
            |blocks| partition.send(partition.keeper(TRAINING), TRAINING, &concat_blocks(blocks)?);
        for rows in partition.read(scanned(Role::Base)) {
            let mut rows = rows?;
            if let Some(numbering) = &self.numbering {
                numbering.finish(&mut rows.payload);
            }
            let (coordinates, mut drawn) = (&rows.coordinates, Vec::new());
            for (row, key) in (0..).zip(row_keys(&rows, Metric::Euclidean)?) {
                // Hashed another way than the queries that the recall is tried on.
                let (key, group) = (hash(self.seed, key), coordinates.group_hash(row as usize));
                if key / ROWS_PER_CENTER > self.most_key
                    || self.large_groups.binary_search(&group).is_err()
                {
                    continue;
                }
                drawn.push(row);
                if key <= self.most_key {
                    let point = coordinates.stored(self.metric).take([row].into_iter());
                    starts.insert(key, Sampled { key, group, point });
                }
            }
            if !drawn.is_empty() {
                waiting.push(coordinates.take_coordinates(&drawn));
                bytes += waiting[waiting.len() - 1].bytes();
            }
            if bytes >= BLOCK_BYTES {
                send(std::mem::take(&mut waiting))?;
                bytes = 0;
            }
        }
        if !waiting.is_empty() {
            send(waiting)?;
        }
        Ok(starts.into_values().collect())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MoveCenters {
    centers: Arc<Centers>,
    metric: Metric,
    is_last: bool,
}

impl Step for MoveCenters {
    const NAME: &str = "MoveCentersExec";
    type Report = Moves;

    fn run(&self, partition: &Partition) -> Result<Moves> {
        let mut moves = Moves::default();
        if partition.holds(TRAINING) {
            let labeller = Labeller::new(&self.centers);
            for rows in partition.read(TRAINING) {
                partition.compute(|| {
                    rows.map(|rows| labeller.add_moves(rows.stored(self.metric), &mut moves))
                })?;
            }
        }
        if self.is_last {
            partition.discard(TRAINING);
        }
        Ok(moves)
    }
}
