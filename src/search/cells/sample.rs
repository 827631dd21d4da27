//! Draws samples of the base for the coordinator.

use datafusion::error::Result;
use pknn_kernels::{Metric, Points, Pruning};
use serde::{Deserialize, Serialize};

use super::Demand;
use crate::rows::{Role, Rows, THINNED, THINNING, Totals, sample_keys, scanned};
use crate::runtime::{Coordinator, Mailbox, Partition, Step};

/// Bounds the time spent on judging wide rows.
const MOST_VALUES_TO_JUDGE: usize = 256 << 10;
const LEAST_ROWS_TO_JUDGE: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    metric: Metric,
    rate: f64,
    /// Equal rows share a key, so the rate alone bounds nothing.
    most_rows: usize,
    seed: u64,
}

/// Sampled rows, cut to the axes of a pivot.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Drawn {
    keys: Vec<u64>,
    pub(super) group_hashes: Vec<u64>,
    pub(super) coordinates: Vec<f64>,
}

impl Drawn {
    /// In key order, which is random and does not depend on who read which row. If chance drew
    /// nothing, the origin stands in.
    pub(super) fn shuffled(parts: &[Self], axes: usize) -> Self {
        let mut rows: Vec<_> = parts
            .iter()
            .flat_map(|part| (0..part.keys.len()).map(move |row| (part, row)))
            .collect();
        rows.sort_unstable_by_key(|&(part, row)| part.keys[row]);
        let mut all = Self::default();
        for (part, row) in rows {
            all.push(
                part.keys[row],
                part.group_hashes[row],
                &part.coordinates[row * axes..][..axes],
            );
        }
        if all.keys.is_empty() {
            all.push(0, 0, &vec![0.0; axes]);
        }
        all
    }

    fn push(&mut self, key: u64, group_hash: u64, point: &[f64]) {
        self.keys.push(key);
        self.group_hashes.push(group_hash);
        self.coordinates.extend_from_slice(point);
    }
}

impl Sample {
    /// About `wanted` of so many `rows`.
    pub(super) fn new(metric: Metric, wanted: usize, rows: u64, seed: u64) -> Self {
        Self { metric, rate: wanted as f64 / rows as f64, most_rows: 2 * wanted, seed }
    }

    pub(super) async fn pruning(
        coordinator: &Coordinator,
        base: Totals,
        demand: &Demand,
    ) -> Result<Pruning> {
        let axes = demand.axes;
        let wanted = (MOST_VALUES_TO_JUDGE / axes).clamp(LEAST_ROWS_TO_JUDGE, Pruning::SAMPLE_ROWS);
        let drawn =
            coordinator.run(Self::new(demand.metric, wanted, base.rows, demand.seed)).await?;
        coordinator
            .compute(move || {
                Pruning::of(Points::new(&Drawn::shuffled(&drawn, axes).coordinates, axes))
            })
            .await
    }

    pub(super) fn draw(&self, partition: &Partition, mailbox: Mailbox<Rows>) -> Result<Drawn> {
        let (mut drawn, threshold) = (Drawn::default(), (self.rate * u64::MAX as f64) as u64);
        let mut scratch = Vec::new();
        for rows in partition.read(mailbox) {
            let rows = rows?;
            let stored = rows.coordinates.stored(self.metric);
            let chosen = sample_keys(&rows, self.seed)?
                .into_iter()
                .enumerate()
                .filter(|&(_, key)| key <= threshold);
            for (row, key) in chosen.take(self.most_rows - drawn.keys.len()) {
                let point = &stored.row(row, &mut scratch)[..self.metric.axes(stored.dims())];
                drawn.push(key, rows.coordinates.group_hash(row), point);
            }
        }
        Ok(drawn)
    }
}

impl Step for Sample {
    const NAME: &str = "SampleExec";
    type Report = Drawn;

    fn run(&self, partition: &Partition) -> Result<Drawn> {
        self.draw(
            partition,
            if self.rate * THINNING as f64 <= 1.0 { THINNED } else { scanned(Role::Base) },
        )
    }
}
