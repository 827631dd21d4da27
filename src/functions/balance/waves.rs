//! Brings the chunks' pieces to the coordinator in order, as many at a time as fit.

use std::collections::VecDeque;

use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::balance::{Assignment, Pieces};
use serde::{Deserialize, Serialize};

use crate::runtime::{Coordinator, Mailbox, Partition, Step, Workspace, block, mailbox};

/// These hold one for each chunk. Each pass over the pieces has its own part.
pub(super) const PIECES: Mailbox<Pieces> = mailbox!("pieces");
pub(super) const DEALS: Mailbox<Assignment> = mailbox!("deals");
/// What one entry of a histogram takes on its way through the coordinator, at most.
const ENTRY_BYTES: usize = 64;

block!(Pieces { rows, entry_ends, bins, counts });
block!(Assignment { parts, splits_before, seats });

#[derive(Clone, Copy)]
pub(super) struct CountedChunk {
    pub partition: usize,
    pub entries: usize,
    /// Whether its first block began in an earlier chunk.
    pub continues: bool,
}

/// One pass over the pieces.
pub(super) struct Waves {
    pub unread: VecDeque<CountedChunk>,
    pub workspace: Workspace,
    /// From 0.
    pub pass: u32,
    pub is_last_pass: bool,
}

impl Waves {
    /// Also hands `deals` back, by partition. Empty after the last chunk.
    pub async fn next(
        &mut self,
        coordinator: &Coordinator,
        deals: Vec<Vec<Assignment>>,
    ) -> Result<Vec<(CountedChunk, Pieces)>> {
        let (mut wave, mut wanted, mut bytes) = (Vec::new(), vec![0; coordinator.partitions()], 0);
        while let Some(chunk) = self.unread.pop_front_if(|_| bytes < self.workspace.0 / 2) {
            wave.push(chunk);
            wanted[chunk.partition] += 1;
            bytes += chunk.entries * ENTRY_BYTES;
        }
        let step =
            ExchangeDeals { deals, wanted, pass: self.pass, is_last_pass: self.is_last_pass };
        let mut pieces: Vec<_> =
            coordinator.run(step).await?.into_iter().map(Vec::into_iter).collect();
        let wave = wave.into_iter().map(|chunk| Some((chunk, pieces[chunk.partition].next()?)));
        wave.collect::<Option<_>>().ok_or_else(|| internal_datafusion_err!("a chunk has no pieces"))
    }
}

/// Hands back the last wave's deals, and fetches the next wave's pieces. Both are by partition.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ExchangeDeals {
    deals: Vec<Vec<Assignment>>,
    wanted: Vec<usize>,
    pass: u32,
    is_last_pass: bool,
}

impl Step for ExchangeDeals {
    const NAME: &str = "PlaceBlocksExec";
    type Report = Vec<Pieces>;

    fn run(&self, partition: &Partition) -> Result<Vec<Pieces>> {
        self.deals
            .get(partition.id.0)
            .into_iter()
            .flatten()
            .try_for_each(|deal| partition.keep(DEALS, deal))?;
        let wave = partition.drain(PIECES.part(self.pass)).take(self.wanted[partition.id.0]);
        let wave = wave.collect::<Result<Vec<_>>>()?;
        if !self.is_last_pass {
            wave.iter()
                .try_for_each(|pieces| partition.keep(PIECES.part(self.pass + 1), pieces))?;
        }
        Ok(wave)
    }
}
