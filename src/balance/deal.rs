//! Lanes count their chunks' blocks, and the head places them in order.

use std::collections::VecDeque;

use arrow::compute::partition;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, resources_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use pknn_kernels::balance::{Bins, Counts, Dealer, Grid, Overflow, Pieces, Splits, Survey};
use serde::{Deserialize, Serialize};

use super::axes::Binning;
use super::order::{CHUNKS, Chunk};
use super::waves::{CountedChunk, PIECES, Waves};
use crate::input::Labels;
use crate::lanes::{Head, Lane, LaneId, Step, Workspace};

/// A count and its logarithm, twice while a part splits.
const COUNT_BYTES: usize = 48;

/// Where chunks are cut into pieces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Blocking {
    /// None if the last label tells blocks apart.
    block_rows: Option<u64>,
    /// By lane and chunk: the rows that earlier chunks hold of its first block. With a key, 0 or 1.
    open_rows: Vec<Vec<u64>>,
}

impl Blocking {
    pub fn new(block_rows: Option<u64>, chunks: &[(LaneId, &Chunk)], lanes: usize) -> Self {
        let (mut open_rows, mut rows, mut last) = (vec![Vec::new(); lanes], 0, None);
        for (lane, chunk) in chunks {
            open_rows[lane.0]
                .push(block_rows.map_or((last == Some(&chunk.first)).into(), |it| rows % it));
            (rows, last) = (rows + chunk.rows, Some(&chunk.last));
        }
        Self { block_rows, open_rows }
    }

    /// Where the pieces of a lane's chunk end.
    pub fn ends(&self, lane: LaneId, chunk: usize, labels: &Labels) -> Result<Vec<usize>> {
        let Some(block_rows) = self.block_rows else {
            let runs = partition(&labels.0[labels.0.len() - 1..])?.ranges();
            return Ok(runs.into_iter().map(|run| run.end).collect());
        };
        let first = (block_rows - self.open_rows[lane.0][chunk]) as usize;
        Ok((first..labels.len()).step_by(block_rows as usize).chain([labels.len()]).collect())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CountBlocks {
    pub binning: Binning,
    pub grid: Grid,
    pub blocking: Blocking,
    /// Whether the result lists the rows.
    pub keeps_rows: bool,
}

impl Step for CountBlocks {
    const NAME: &str = "CountBlocksExec";
    /// Each chunk's entries.
    type Report = Vec<usize>;

    fn run(&self, lane: &Lane) -> Result<Vec<usize>> {
        let (bins_of, mut tally) = (self.binning.binner(&self.grid), vec![0; self.grid.bins()]);
        let count = |(chunk, labels): (usize, Result<Labels>)| {
            let labels = labels?;
            lane.advance(labels.len());
            let ends = self.blocking.ends(lane.id, chunk, &labels)?;
            let pieces = Pieces::new(&bins_of(&labels)?, &ends, &mut tally);
            lane.keep(PIECES, &pieces).map(|()| pieces.bins.len())
        };
        match self.keeps_rows {
            true => lane.read(CHUNKS).enumerate().map(count).collect(),
            false => lane.drain(CHUNKS).enumerate().map(count).collect(),
        }
    }
}

impl CountBlocks {
    /// Leaves each chunk's deal with its lane, if the result lists the rows. With `packed` bins,
    /// the largest blocks are placed first.
    pub async fn deal(
        self,
        head: &Head,
        function: &str,
        chunks: &[(LaneId, &Chunk)],
        mut dealer: Dealer,
        packed: Option<Bins>,
    ) -> Result<(Counts, Splits)> {
        let (keeps_rows, open_rows) = (self.keeps_rows, self.blocking.open_rows.clone());
        let workspace = head.claim(Workspace::ROOMY, Workspace::LEAST, "placing blocks").await?;
        let (entries, mut next) = (head.run(self).await?, vec![0; head.lanes()]);
        let counted = chunks.iter().map(|&(LaneId(lane), _)| {
            let at = next[lane];
            next[lane] += 1;
            CountedChunk { lane, entries: entries[lane][at], continues: open_rows[lane][at] > 0 }
        });
        let (unread, pass) = (counted.collect::<VecDeque<_>>(), packed.is_some().into());
        let memory = MemoryConsumer::new("pknn counts").register(&head.runtime().memory_pool);
        let reserve = |Counts { rows, grid, .. }: &Counts| {
            memory.try_resize(rows.len() * grid.bins() * COUNT_BYTES).map_err(|_| {
                resources_datafusion_err!("{function}: the counts of {} parts do not fit in memory. Use fewer bins, or raise the limit.", rows.len())
            })
        };
        if let Some(bins) = packed {
            reserve(dealer.counts())?;
            let waves = Waves { unread: unread.clone(), workspace, pass: 0, is_last_pass: false };
            dealer = pack(head, waves, dealer, bins).await?;
        }
        let (mut waves, mut undealt) =
            (Waves { unread, workspace, pass, is_last_pass: true }, VecDeque::<usize>::new());
        loop {
            reserve(dealer.counts())?;
            let (deals, mut by_lane) = (dealer.take_deals(), Vec::new());
            by_lane.resize_with(head.lanes(), Vec::new);
            for (lane, deal) in undealt.drain(..deals.len()).zip(deals).filter(|_| keeps_rows) {
                by_lane[lane].push(deal);
            }
            let wave = waves.next(head, by_lane).await?;
            if wave.is_empty() {
                return Ok(dealer.finish());
            }
            undealt.extend(wave.iter().map(|(chunk, _)| chunk.lane));
            let is_last = waves.unread.is_empty();
            let place = move || {
                wave.iter().try_for_each(|(chunk, pieces)| dealer.add(pieces, chunk.continues))?;
                if is_last {
                    dealer.close_block()?;
                }
                Ok(dealer)
            };
            dealer = head.compute(place).await?.map_err(|overflow| explain(function, overflow))?;
        }
    }
}

async fn pack(head: &Head, mut waves: Waves, mut dealer: Dealer, bins: Bins) -> Result<Dealer> {
    let mut survey = Survey::new(dealer.counts().grid.bins());
    while !waves.unread.is_empty() {
        let wave = waves.next(head, Vec::new()).await?;
        let add = move || {
            wave.iter().for_each(|(chunk, pieces)| survey.add(pieces, chunk.continues));
            survey
        };
        survey = head.compute(add).await?;
    }
    head.compute(move || {
        dealer.pack(survey, bins);
        dealer
    })
    .await
}

fn explain(function: &str, overflow: Overflow) -> DataFusionError {
    match overflow {
        Overflow::Stored { part, rows, stored } => exec_datafusion_err!(
            "{function}: part {part} reaches {rows} rows, over its capacity, and a split would move half of the {stored} that are already stored. Raise capacity or parts."
        ),
        Overflow::TooManyParts(most) => exec_datafusion_err!(
            "{function}: the capacity needs over {most} parts, which is the limit with these bins. Raise capacity."
        ),
    }
}
