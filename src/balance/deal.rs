//! Lanes count their chunks' blocks, and the head places them in order.

use std::collections::VecDeque;

use arrow::compute::partition;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, resources_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use pknn_kernels::balance::{Counts, Deal, Dealer, Grid, Overflow, Pieces, Splits};
use serde::{Deserialize, Serialize};

use super::axes::Binning;
use super::order::{CHUNKS, Chunk};
use crate::input::Labels;
use crate::lanes::{Head, Lane, LaneId, Mailbox, Step, Topic, Workspace, block};

/// These hold one for each chunk.
const PIECES: Mailbox<Pieces> = Mailbox::new(Topic::Pieces);
pub(super) const DEALS: Mailbox<Deal> = Mailbox::new(Topic::Deals);
/// What one entry of a histogram takes on its way through the head, at most.
const ENTRY_BYTES: usize = 64;
/// A count and its logarithm, twice while a part splits.
const COUNT_BYTES: usize = 48;

block!(Pieces { rows, entry_ends, bins, counts });
block!(Deal { parts, splits_before, seats });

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
    /// Leaves each chunk's deal with its lane, if the result lists the rows.
    pub async fn deal(
        self,
        head: &Head,
        function: &str,
        chunks: &[(LaneId, &Chunk)],
        mut dealer: Dealer,
    ) -> Result<(Counts, Splits)> {
        let (keeps_rows, blocking) = (self.keeps_rows, self.blocking.clone());
        let workspace = head.claim(Workspace::ROOMY, Workspace::LEAST, "placing blocks").await?;
        let (entries, mut next) = (head.run(self).await?, vec![0; head.lanes()]);
        let memory = MemoryConsumer::new("pknn counts").register(&head.runtime().memory_pool);
        let lanes: Vec<_> = chunks.iter().map(|(lane, _)| lane.0).collect();
        let (mut unread, mut undealt) = (lanes.into_iter().peekable(), VecDeque::<usize>::new());
        loop {
            let Counts { rows, grid, .. } = dealer.counts();
            memory.try_resize(rows.len() * grid.bins() * COUNT_BYTES).map_err(|_| {
                resources_datafusion_err!("{function}: the counts of {} parts do not fit in memory. Use fewer bins, or raise the limit.", rows.len())
            })?;
            let mut step = ExchangeDeals {
                deals: next.iter().map(|_| Vec::new()).collect(),
                wanted: vec![0; next.len()],
            };
            let deals = dealer.take_deals();
            for (lane, deal) in undealt.drain(..deals.len()).zip(deals).filter(|_| keeps_rows) {
                step.deals[lane].push(deal);
            }
            let (mut wave, mut bytes) = (Vec::new(), 0);
            while let Some(lane) = unread.next_if(|_| bytes < workspace.0 / 2) {
                wave.push((lane, blocking.open_rows[lane][next[lane]] > 0));
                bytes += entries[lane][next[lane]] * ENTRY_BYTES;
                (next[lane], step.wanted[lane]) = (next[lane] + 1, step.wanted[lane] + 1);
                undealt.push_back(lane);
            }
            let mut pieces: Vec<_> =
                head.run(step).await?.into_iter().map(Vec::into_iter).collect();
            if wave.is_empty() {
                return Ok(dealer.finish());
            }
            let is_last = unread.peek().is_none();
            let place = move || {
                for (lane, continues) in wave {
                    pieces[lane].next().map(|pieces| dealer.add(&pieces, continues)).transpose()?;
                }
                if is_last {
                    dealer.close_block()?;
                }
                Ok(dealer)
            };
            dealer = head.compute(place).await?.map_err(|overflow| explain(function, overflow))?;
        }
    }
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

/// Hands back the last wave's deals, and fetches the next wave's pieces. Both are by lane.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ExchangeDeals {
    deals: Vec<Vec<Deal>>,
    wanted: Vec<usize>,
}

impl Step for ExchangeDeals {
    const NAME: &str = "PlaceBlocksExec";
    type Report = Vec<Pieces>;

    fn run(&self, lane: &Lane) -> Result<Vec<Pieces>> {
        self.deals[lane.id.0].iter().try_for_each(|deal| lane.keep(DEALS, deal))?;
        lane.drain(PIECES).take(self.wanted[lane.id.0]).collect()
    }
}
