//! Labels each cell's rows and queries, and sends them to the shards of their labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::approximate::overlap::{Labeller, NO_LABEL};
use pknn_kernels::random::hash;
use serde::{Deserialize, Serialize};

use crate::rows::Rows;
use crate::runtime::{Counter, Mailbox, Partition, Step, block, mailbox};
use crate::search::handover::arranged_queries;
use crate::search::locations::{copies, key};
use crate::search::sharding::Sharding;
use crate::search::{CellId, Search};

const STORED_ROWS: Counter = Counter("stored_rows");
/// Rows that are labelled between two checks for cancellation.
const ROWS_AT_ONCE: usize = 16 << 10;

/// Rows in a shard.
pub(super) struct Copies {
    /// Each one's cell and position.
    pub keys: ScalarBuffer<u64>,
    /// Which of that cell's chunks of queries it is in. The cell's own rows are the first.
    pub chunks: ScalarBuffer<u32>,
    /// As many for each, with [`NO_LABEL`] for those of other shards.
    pub labels: ScalarBuffer<u16>,
    pub rows: Rows,
}

block!(Copies { keys, chunks, labels, rows });

/// Rows of the base. In a self-join they are queries too.
pub(super) fn held(shard: u32) -> Mailbox<Copies> {
    mailbox!("held copies").cell(shard)
}

/// Rows that are only queries.
pub(super) fn asking(shard: u32) -> Mailbox<Copies> {
    mailbox!("asking copies").cell(shard)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SendCopies {
    pub(super) search: Search,
    pub(super) sharding: Arc<Sharding>,
}

impl Step for SendCopies {
    const NAME: &str = "SendCopiesExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (search, labeller) = (&self.search, Labeller::new(&self.sharding.overlap.centers));
        search.directory.for_each_cell(partition, |partition, home| {
            let Rows { coordinates, payload } = search.read_arranged(partition, home)?.rows;
            let rows = Rows { coordinates, payload: payload.leading(search.neighbor_columns) };
            let (labels, is_surplus) =
                (self.label(partition, &labeller, &rows)?, self.surplus(&rows)?);
            let those =
                |wanted| (0..).zip(&is_surplus).filter(move |it| *it.1 == wanted).map(|it| it.0);
            self.send(partition, (home, 0), (&rows, &labels), those(false), held)?;
            if search.is_self_join {
                return self.send(partition, (home, 0), (&rows, &labels), those(true), asking);
            }
            for (chunk, queries) in (0..).zip(search.take_queries(partition, home)) {
                let queries = queries?.rows;
                partition.keep(arranged_queries(home), &queries)?;
                let rows = Rows { payload: queries.payload.leading(1), ..queries };
                let labels = self.label(partition, &labeller, &rows)?;
                self.send(
                    partition,
                    (home, chunk),
                    (&rows, &labels),
                    0..rows.len() as u32,
                    asking,
                )?;
            }
            Ok(())
        })
    }
}

impl SendCopies {
    fn label(
        &self,
        partition: &Partition,
        labeller: &Labeller,
        Rows { coordinates, .. }: &Rows,
    ) -> Result<Vec<u16>> {
        let (overlap, stored) =
            (&self.sharding.overlap, coordinates.stored(self.search.directory.metric));
        let mut labels = Vec::with_capacity(stored.len() * overlap.copies);
        for first in (0..stored.len()).step_by(ROWS_AT_ONCE) {
            let rows = stored.slice(first..stored.len().min(first + ROWS_AT_ONCE));
            labels.extend(partition.compute(|| Ok(labeller.labels(rows, overlap.copies)))?);
            partition.advance(rows.len());
        }
        for (row, labels) in labels.chunks_mut(overlap.copies).enumerate() {
            if overlap.large_groups.binary_search(&coordinates.group_hash(row)).is_err() {
                labels.fill(NO_LABEL);
                labels[0] = 0;
            }
        }
        Ok(labels)
    }

    /// Marks the rows that have k + 1 equal ones of lower id, and so are nobody's neighbours. A pile would
    /// otherwise outgrow its shard.
    fn surplus(&self, Rows { coordinates, payload }: &Rows) -> Result<Vec<bool>> {
        let (limits, mut is_surplus) = (self.search.limits, vec![false; payload.len()]);
        let Some(k) = limits.k.filter(|_| {
            limits.is_bounded() && !limits.passes_zero && self.sharding.shards.count > 1
        }) else {
            return Ok(is_surplus);
        };
        let (metric, by_id) = (self.search.directory.metric, payload.id_order(payload)?);
        let mut copies = copies(coordinates, metric, &coordinates.embedded_hashes(metric));
        copies.sort_unstable();
        for pile in copies.chunk_by(|a, b| a.0 == b.0).filter(|pile| pile.len() > k) {
            let mut rows: Vec<_> =
                pile.iter().map(|it| it.1 as usize).chain([pile[0].0 as usize]).collect();
            rows.select_nth_unstable_by(k, |&a, &b| by_id(a, b))
                .2
                .iter()
                .for_each(|&row| is_surplus[row] = true);
        }
        Ok(is_surplus)
    }

    fn send(
        &self,
        partition: &Partition,
        (home, chunk): (CellId, u32),
        (rows, labels): (&Rows, &[u16]),
        members: impl Iterator<Item = u32>,
        to: fn(u32) -> Mailbox<Copies>,
    ) -> Result<()> {
        let (shards, copies) = (self.sharding.shards, self.sharding.overlap.copies);
        let (mut by_shard, mut own) = (BTreeMap::<u32, (Vec<u32>, Vec<u16>)>::new(), Vec::new());
        for row in members {
            let (group, labels) = (
                rows.coordinates.group_hash(row as usize),
                &labels[row as usize * copies..][..copies],
            );
            let shard_of = |&label: &u16| {
                if shards.count == 1 { 0 } else { shards.of_hash(hash(group, label.into())) }
            };
            own.clear();
            own.extend(labels.iter().take_while(|&&label| label != NO_LABEL).map(shard_of));
            for (_, &shard) in
                own.iter().enumerate().filter(|(at, shard)| !own[..*at].contains(shard))
            {
                let (members, kept) = by_shard.entry(shard).or_default();
                members.push(row);
                kept.extend(
                    (0..copies)
                        .map(|at| if own.get(at) == Some(&shard) { labels[at] } else { NO_LABEL }),
                );
            }
        }
        for (shard, (members, labels)) in by_shard {
            partition.count(STORED_ROWS, members.len());
            let block = Copies {
                keys: members.iter().map(|&row| key(home, row)).collect(),
                chunks: vec![chunk; members.len()].into(),
                labels: labels.into(),
                rows: rows.subset(members)?,
            };
            partition.send(shards.owner(shard), to(shard), &block)?;
        }
        Ok(())
    }
}
