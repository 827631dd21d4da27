//! Draws a sample, from which the head chooses the pivots and the lane that owns each.

use std::cmp::Reverse;

use datafusion::error::Result;
use pknn_kernels::pivots::{Pivots, balanced_pivots, rows_by_pivot};
use pknn_kernels::{InstructionSet, Points};
use serde::{Deserialize, Serialize};

use super::Demand;
use crate::input::{Loaded, Rows, SCANNED, THINNED, THINNING, sample_key};
use crate::lanes::{Head, Lane, LaneId, Mailbox, Step, Workspace};

const ROWS_PER_PIVOT: u64 = 256;
/// Too few to balance cells by.
const TOO_FEW_ROWS_PER_PIVOT: u64 = 32;
/// Bounds the head's time, unless the pivots are very many.
const ENOUGH_ROWS: u64 = 100_000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    rate: f64,
    most_rows: usize,
    seed: u64,
}

/// Sampled rows, each with its key.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Drawn {
    keys: Vec<u64>,
    coordinates: Vec<f64>,
}

impl Drawn {
    /// About `rate` of the mailbox's rows. Equal rows share a key, so `most_rows` is a backstop.
    pub(super) fn from(
        lane: &Lane,
        mailbox: Mailbox<Rows>,
        rate: f64,
        most_rows: usize,
        seed: u64,
    ) -> Result<Self> {
        let (mut drawn, threshold) = (Self::default(), (rate * u64::MAX as f64) as u64);
        for rows in lane.read(mailbox) {
            let rows = rows?;
            let chosen = sample_key(&rows, seed)?
                .into_iter()
                .zip(rows.points().rows())
                .filter(|&(key, _)| key <= threshold);
            for (key, point) in chosen.take(most_rows - drawn.keys.len()) {
                drawn.keys.push(key);
                drawn.coordinates.extend_from_slice(point);
            }
        }
        Ok(drawn)
    }

    /// In key order, which is random and does not depend on who read which row. If chance drew
    /// nothing, the origin stands in.
    pub(super) fn shuffled(parts: &[Self], dims: usize) -> Vec<f64> {
        let mut rows: Vec<_> = parts
            .iter()
            .flat_map(|part| part.keys.iter().zip(part.coordinates.chunks_exact(dims)))
            .collect();
        rows.sort_unstable_by_key(|&(key, _)| *key);
        let mut coordinates: Vec<f64> =
            rows.into_iter().flat_map(|(_, point)| point).copied().collect();
        coordinates.resize(coordinates.len().max(dims), 0.0);
        coordinates
    }
}

impl Sample {
    /// At most `count` pivots, and the lane of each.
    pub(super) async fn choose_pivots(
        head: &Head,
        loaded: &Loaded,
        demand: &Demand,
        count: usize,
        workspace: Workspace,
    ) -> Result<(Pivots, Vec<LaneId>)> {
        let (dims, lanes) = (demand.dims, head.lanes());
        let mut drawn = Vec::new();
        if count > 1 {
            let least = count as u64 * TOO_FEW_ROWS_PER_PIVOT;
            let mut wanted = (count as u64 * ROWS_PER_PIVOT).min(ENOUGH_ROWS).max(least);
            if loaded.rows / THINNING >= least {
                wanted = wanted.min(loaded.rows / THINNING);
            }
            let wanted = (wanted as usize)
                .min(workspace.chunk_bytes() / (dims * size_of::<f64>()))
                .max(count);
            let rate = wanted as f64 / loaded.rows as f64;
            drawn = head.run(Self { rate, most_rows: 2 * wanted, seed: demand.seed }).await?;
        }
        let choose = move || {
            let sample = Drawn::shuffled(&drawn, dims);
            let sample = Points::new(&sample, dims);
            let pivots = balanced_pivots(sample, count);
            let cells = rows_by_pivot(
                &pivots.nearest(sample, InstructionSet::best()),
                pivots.points().len(),
            );
            (pivots, share_out(&cells.iter().map(Vec::len).collect::<Vec<_>>(), lanes))
        };
        head.compute(choose).await
    }
}

/// Gives the largest remaining cell to the emptiest lane.
fn share_out(sizes: &[usize], lanes: usize) -> Vec<LaneId> {
    let mut largest_first: Vec<usize> = (0..sizes.len()).collect();
    largest_first.sort_by_key(|&cell| Reverse(sizes[cell]));
    let (mut loads, mut owners) = (vec![0; lanes], vec![LaneId(0); sizes.len()]);
    for cell in largest_first {
        let emptiest = (0..lanes).min_by_key(|&lane| loads[lane]).unwrap_or(0);
        loads[emptiest] += sizes[cell];
        owners[cell] = LaneId(emptiest);
    }
    owners
}

impl Step for Sample {
    const NAME: &str = "SampleExec";
    type Report = Drawn;

    fn run(&self, lane: &Lane) -> Result<Drawn> {
        let mailbox = if self.rate * THINNING as f64 <= 1.0 { THINNED } else { SCANNED };
        Drawn::from(lane, mailbox, self.rate, self.most_rows, self.seed)
    }
}
