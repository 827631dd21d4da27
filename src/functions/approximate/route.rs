//! Sends rows to the shards that hold their buckets, and queries to those that they probe.

use std::sync::Arc;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::InstructionSet;
use pknn_kernels::approximate::hashing::Hasher;
use serde::{Deserialize, Serialize};

use super::parcels::{ASKED, Layout, Questions, STORED, StoredRows, WAITING};
use crate::rows::{Numbering, Role, Rows, THINNED};
use crate::runtime::{Counter, Partition, Step};
use crate::search::chunks_to_route;

pub(super) const MESSAGES: Counter = Counter("messages");
const STORED_ROWS: Counter = Counter("stored_rows");

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RouteByHash {
    pub layout: Arc<Layout>,
    pub role: Role,
    pub numbering: Option<Numbering>,
    /// How many columns of a stored row's payload the result needs.
    pub neighbor_columns: usize,
}

/// The rows of a batch that go to one shard.
#[derive(Clone, Default)]
struct Addressed {
    rows: Vec<u32>,
    counts: Vec<u32>,
    keys: Vec<u64>,
}

impl Addressed {
    fn add_once(&mut self, row: usize) {
        if self.rows.last() != Some(&(row as u32)) {
            self.rows.push(row as u32);
            self.counts.push(0);
        }
    }
}

impl RouteByHash {
    fn rows_by_shard(&self, hasher: &Hasher, Rows { coordinates, .. }: &Rows) -> Vec<Addressed> {
        let Layout { router, seeking, .. } = &*self.layout;
        let mut shards = vec![Addressed::default(); router.shards()];
        hasher.homes(
            coordinates.stored(seeking.metric),
            |row| coordinates.group_hash(row),
            |row, buckets| {
                for bucket in buckets {
                    let addressed = &mut shards[router.shard(bucket)];
                    addressed.add_once(row);
                    addressed.counts[addressed.rows.len() - 1] += 1;
                    addressed.keys.push(bucket.key);
                }
            },
        );
        shards
    }

    fn queries_by_shard(&self, hasher: &Hasher, Rows { coordinates, .. }: &Rows) -> Vec<Addressed> {
        let Layout { router, seeking, .. } = &*self.layout;
        let mut shards = vec![Addressed::default(); router.shards()];
        if let ([only], true) = (&mut shards[..], router.is_layered()) {
            only.rows.extend(0..coordinates.len() as u32);
            return shards;
        }
        hasher.probes(
            coordinates.stored(seeking.metric),
            |row| coordinates.group_hash(row),
            |row, buckets| {
                let mut reached = 0;
                for bucket in buckets {
                    let addressed = &mut shards[router.shard(bucket)];
                    if !router.is_layered() {
                        addressed.rows.push(row as u32);
                        addressed.keys.push(bucket.key);
                    } else if addressed.rows.last() != Some(&(row as u32)) {
                        addressed.rows.push(row as u32);
                        reached += 1;
                        if reached == router.shards() {
                            break;
                        }
                    }
                }
            },
        );
        shards
    }

    /// Adds the rows sent to each partition to `sent`.
    fn store(
        &self,
        partition: &Partition,
        batch: usize,
        rows: &Rows,
        shards: Vec<Addressed>,
        sent: &mut [u64],
    ) -> Result<()> {
        let rows = Rows {
            coordinates: rows.coordinates.clone(),
            payload: rows.payload.leading(self.neighbor_columns),
        };
        for (shard, addressed) in
            shards.into_iter().enumerate().filter(|(_, addressed)| !addressed.rows.is_empty())
        {
            let to = self.layout.partition_of(shard);
            sent[to.0] += addressed.rows.len() as u64;
            partition.count(STORED_ROWS, addressed.rows.len());
            let parcel = StoredRows {
                serials: addressed
                    .rows
                    .iter()
                    .map(|&row| self.layout.serial(partition.id, batch, row))
                    .collect(),
                counts: addressed.counts.into(),
                keys: addressed.keys.into(),
                rows: rows.subset(addressed.rows)?,
            };
            partition.send(to, STORED.part(shard as u32), &parcel)?;
        }
        Ok(())
    }

    fn ask(
        &self,
        partition: &Partition,
        batch: usize,
        rows: &Rows,
        shards: Vec<Addressed>,
    ) -> Result<()> {
        partition.keep(WAITING, &rows.payload)?;
        for (shard, addressed) in shards.into_iter().enumerate() {
            partition.count(MESSAGES, addressed.rows.len());
            let mut keys = addressed.keys.chunks(rows.len());
            for members in addressed.rows.chunks(rows.len()) {
                let parcel = Questions {
                    serials: members
                        .iter()
                        .map(|&row| self.layout.serial(partition.id, batch, row))
                        .collect(),
                    keys: keys.next().unwrap_or_default().to_vec().into(),
                    coordinates: rows.coordinates.take(&UInt32Array::from(members.to_vec()))?,
                };
                partition.send(
                    self.layout.partition_of(shard),
                    ASKED.part(shard as u32),
                    &parcel,
                )?;
            }
        }
        Ok(())
    }
}

impl Step for RouteByHash {
    const NAME: &str = "RouteByHashExec";
    /// The rows sent to each partition to be stored.
    type Report = Vec<u64>;

    fn run(&self, partition: &Partition) -> Result<Vec<u64>> {
        partition.discard(THINNED);
        let Layout { seeking, scheme, router, partitions, batch_rows, workspace } = &*self.layout;
        let (stores, asks) =
            (self.role == Role::Base, self.role == Role::Queries || seeking.is_self_join);
        let (hasher, mut sent, mut batch) =
            (Hasher::new(scheme, InstructionSet::best()), vec![0; *partitions], 0);
        for chunk in chunks_to_route(
            partition,
            self.role,
            self.numbering.as_ref(),
            router.shards(),
            *workspace,
        ) {
            let chunk = chunk?;
            let step = chunk.len().div_ceil(chunk.len().div_ceil(*batch_rows));
            for first in (0..chunk.len()).step_by(step) {
                let rows =
                    chunk.subset((first as u32..chunk.len().min(first + step) as u32).collect())?;
                if stores {
                    let shards = partition.compute(|| Ok(self.rows_by_shard(&hasher, &rows)))?;
                    self.store(partition, batch, &rows, shards, &mut sent)?;
                }
                if asks {
                    let shards = partition.compute(|| Ok(self.queries_by_shard(&hasher, &rows)))?;
                    self.ask(partition, batch, &rows, shards)?;
                }
                batch += 1;
            }
        }
        Ok(sent)
    }
}
