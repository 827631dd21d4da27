//! Partitions count their chunks' blocks, and the coordinator places them in order.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use pknn_kernels::balance::{Assigner, Bins, Counts, Grid, Overflow, Pieces, Splits, Survey};
use pknn_kernels::lists_ending_at;
use serde::{Deserialize, Serialize};

use super::axes::Binning;
use super::known::{KnownBlocks, hashes};
use super::order::{CHUNKS, Chunk};
use super::waves::{CountedChunk, PIECES, Waves};
use crate::rows::Payload;
use crate::runtime::{Coordinator, Holding, Partition, PartitionId, Step, Workspace};

/// A count and its logarithm, twice while a part splits.
const COUNT_BYTES: usize = 48;

/// The coordinator's reservation for the counts of all parts.
pub(super) struct CountsMemory<'a> {
    function: &'a str,
    holding: Holding,
}

impl<'a> CountsMemory<'a> {
    pub fn new(coordinator: &Coordinator, function: &'a str) -> Self {
        Self { function, holding: coordinator.holding() }
    }

    pub fn reserve(&self, parts: usize, grid: &Grid) -> Result<()> {
        let (function, bins, bytes) =
            (self.function, grid.bins(), parts * grid.bins() * COUNT_BYTES);
        self.holding.resize(bytes, |size| format!("{function}: the counts of {parts} parts do not fit in memory: with {bins} bins they need {size}. Use fewer bins, or raise the limit."))
    }
}

/// Where chunks are cut into pieces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Blocking {
    /// None if the payload's last column tells blocks apart.
    block_rows: Option<u64>,
    /// By partition and chunk: the rows that earlier chunks hold of its first block. With a key, 0 or 1.
    open_rows: Vec<Vec<u64>>,
}

impl Blocking {
    pub fn new(
        block_rows: Option<u64>,
        chunks: &[(PartitionId, &Chunk)],
        partitions: usize,
    ) -> Self {
        let (mut open_rows, mut rows, mut last) = (vec![Vec::new(); partitions], 0, None);
        for (partition, chunk) in chunks {
            open_rows[partition.0]
                .push(block_rows.map_or((last == Some(&chunk.first)).into(), |it| rows % it));
            (rows, last) = (rows + chunk.rows, Some(&chunk.last));
        }
        Self { block_rows, open_rows }
    }

    /// Where the pieces of a partition's chunk end.
    pub fn ends(
        &self,
        partition: PartitionId,
        chunk: usize,
        payload: &Payload,
    ) -> Result<Vec<usize>> {
        let Some(block_rows) = self.block_rows else {
            let runs = arrow::compute::partition(&payload.0[payload.0.len() - 1..])?.ranges();
            return Ok(runs.into_iter().map(|run| run.end).collect());
        };
        let first = (block_rows - self.open_rows[partition.0][chunk]) as usize;
        Ok((first..payload.len()).step_by(block_rows as usize).chain([payload.len()]).collect())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CountBlocks {
    pub binning: Binning,
    pub grid: Grid,
    pub blocking: Blocking,
    pub known: Arc<KnownBlocks>,
    /// Whether the result lists the rows.
    pub keeps_rows: bool,
    /// Whether the result lists the blocks.
    pub keeps_blocks: bool,
}

/// Only the pieces of new blocks are dealt.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Counted {
    /// For each chunk: its entries, and whether its first piece is new.
    chunks: Vec<(usize, bool)>,
    /// The rows of known blocks, by part and bin.
    returning: HashMap<(u32, u32), u64>,
    /// Of the new pieces, if the result lists the blocks.
    hashes: Vec<u64>,
}

impl Step for CountBlocks {
    const NAME: &str = "CountBlocksExec";
    type Report = Counted;

    fn run(&self, partition: &Partition) -> Result<Counted> {
        let (bins_of, mut tally) = (self.binning.binner(&self.grid), vec![0; self.grid.bins()]);
        let mut counted = Counted::default();
        let count = |(chunk, payload): (usize, Result<Payload>)| {
            let payload = payload?;
            partition.advance(payload.len());
            let (mut tables, mut ends) =
                (bins_of(&payload)?, self.blocking.ends(partition.id, chunk, &payload)?);
            let parts = self.known.parts(&payload, &ends)?;
            if self.keeps_blocks {
                let hashes = hashes(&payload, &ends)?.into_iter().zip(&parts);
                counted.hashes.extend(hashes.filter(|(_, part)| part.is_none()).map(|it| it.0));
            }
            if parts.iter().any(Option::is_some) {
                (tables, ends) = counted.set_known_aside(&tables, &ends, &parts);
            }
            let pieces = Pieces::new(&tables, &ends, &mut tally);
            counted.chunks.push((pieces.bins.len(), parts.first().is_none_or(Option::is_none)));
            partition.keep(PIECES, &pieces)
        };
        match self.keeps_rows {
            true => partition.read(CHUNKS).enumerate().try_for_each(count)?,
            false => partition.drain(CHUNKS).enumerate().try_for_each(count)?,
        }
        Ok(counted)
    }
}

impl Counted {
    /// Counts the pieces that have `parts`. Returns the bins and the ends of the others.
    fn set_known_aside(
        &mut self,
        tables: &[Vec<u32>],
        ends: &[usize],
        parts: &[Option<u32>],
    ) -> (Vec<Vec<u32>>, Vec<usize>) {
        let (mut new_tables, mut new_ends) = (vec![Vec::new(); tables.len()], Vec::new());
        for (rows, &part) in lists_ending_at(ends).zip(parts) {
            for (bins, new) in tables.iter().map(|bins| &bins[rows.clone()]).zip(&mut new_tables) {
                match part {
                    Some(part) => bins
                        .iter()
                        .for_each(|&bin| *self.returning.entry((part, bin)).or_default() += 1),
                    None => new.extend(bins),
                }
            }
            if part.is_none() {
                new_ends.push(new_ends.last().unwrap_or(&0) + rows.len());
            }
        }
        (new_tables, new_ends)
    }
}

impl CountBlocks {
    /// Leaves each chunk's deal with its partition, if the result lists the rows. `assigner_of` is given
    /// the `counts` once they hold the rows of known blocks. With `packed` bins, the largest blocks
    /// are placed first.
    pub async fn deal(
        self,
        coordinator: &Coordinator,
        memory: &CountsMemory<'_>,
        chunks: &[(PartitionId, &Chunk)],
        (mut counts, assigner_of): (Counts, impl FnOnce(Counts) -> Assigner),
        packed: Option<Bins>,
    ) -> Result<(Counts, Splits, KnownBlocks)> {
        let (keeps_rows, open_rows) = (self.keeps_rows, self.blocking.open_rows.clone());
        let mut known = if self.keeps_blocks {
            KnownBlocks::clone(&self.known)
        } else {
            KnownBlocks::default()
        };
        let workspace =
            coordinator.claim(Workspace::ROOMY, Workspace::LEAST, "placing blocks").await?;
        let (reports, mut next) = (coordinator.run(self).await?, vec![0; coordinator.partitions()]);
        for (&(part, bin), rows) in reports.iter().flat_map(|report| &report.returning) {
            counts.rows[part as usize][bin as usize] += rows;
        }
        let mut assigner = assigner_of(counts);
        let counted = chunks.iter().map(|&(PartitionId(partition), _)| {
            let at = next[partition];
            next[partition] += 1;
            let (entries, starts_new) = reports[partition].chunks[at];
            CountedChunk {
                partition,
                entries,
                continues: starts_new && open_rows[partition][at] > 0,
            }
        });
        let (unread, pass) = (counted.collect::<VecDeque<_>>(), packed.is_some().into());
        let mut hashes: Vec<_> =
            reports.into_iter().map(|report| report.hashes.into_iter()).collect();
        let reserve = |counts: &Counts| memory.reserve(counts.rows.len(), &counts.grid);
        if let Some(bins) = packed {
            reserve(assigner.counts())?;
            let waves = Waves { unread: unread.clone(), workspace, pass: 0, is_last_pass: false };
            assigner = pack(coordinator, waves, assigner, bins).await?;
        }
        let (mut waves, mut undealt) =
            (Waves { unread, workspace, pass, is_last_pass: true }, VecDeque::<usize>::new());
        loop {
            reserve(assigner.counts())?;
            let (deals, mut by_partition) = (assigner.take_assignments(), Vec::new());
            by_partition.resize_with(coordinator.partitions(), Vec::new);
            for (partition, deal) in undealt.drain(..deals.len()).zip(deals) {
                known.0.extend(
                    deal.parts.iter().zip(&mut hashes[partition]).map(|(&part, hash)| (hash, part)),
                );
                by_partition[partition].extend(keeps_rows.then_some(deal));
            }
            let wave = waves.next(coordinator, by_partition).await?;
            if wave.is_empty() {
                let (counts, splits) = assigner.finish();
                return Ok((counts, splits, known));
            }
            undealt.extend(wave.iter().map(|(chunk, _)| chunk.partition));
            let is_last = waves.unread.is_empty();
            let place = move || {
                wave.iter()
                    .try_for_each(|(chunk, pieces)| assigner.add(pieces, chunk.continues))?;
                if is_last {
                    assigner.close_block()?;
                }
                Ok(assigner)
            };
            assigner = coordinator
                .compute(place)
                .await?
                .map_err(|overflow| explain(memory.function, overflow))?;
        }
    }
}

async fn pack(
    coordinator: &Coordinator,
    mut waves: Waves,
    mut assigner: Assigner,
    bins: Bins,
) -> Result<Assigner> {
    let mut survey = Survey::new(assigner.counts().grid.bins());
    while !waves.unread.is_empty() {
        let wave = waves.next(coordinator, Vec::new()).await?;
        let add = move || {
            wave.iter().for_each(|(chunk, pieces)| survey.add(pieces, chunk.continues));
            survey
        };
        survey = coordinator.compute(add).await?;
    }
    coordinator
        .compute(move || {
            assigner.pack(survey, bins);
            assigner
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
