//! Deals the large groups' rows into chunks, and keeps those where each pass finds them.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::Matrix;
use pknn_kernels::clustering::Chunk;
use serde::{Deserialize, Serialize};

use super::LargeGroup;
use crate::rows::{Coordinates, Numbering, Payload, Role, Rows, drain_scanned, row_keys};
use crate::runtime::{Buckets, Keyed, Mailbox, Partition, Step, block, mailbox};

/// Each bucket is a part.
const DEALT: Mailbox<Dealt> = mailbox!("dealt");
/// The chunks that memory has no room for, in order.
const UNPINNED: Mailbox<ChunkRows> = mailbox!("chunks");
/// One block for each chunk that has rows, in order.
pub(in crate::functions::clustering) const CHUNK_PAYLOADS: Mailbox<Payload> =
    mailbox!("chunk payloads");

/// Rows on their way to a bucket, each with its key and its chunk.
struct Dealt {
    keys: ScalarBuffer<u64>,
    chunks: ScalarBuffer<u32>,
    rows: Rows,
}

block!(Dealt { keys, chunks, rows });

/// A chunk's rows.
type ChunkRows = Keyed<Coordinates>;

/// Numbers the chunks of all the large groups, and shares them evenly among buckets.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shares {
    /// Each group's first chunk, and then the total.
    starts: Vec<usize>,
    buckets: Buckets,
}

impl Shares {
    fn total(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    fn chunk_of(&self, group: usize, key: u64) -> u32 {
        let (first, end) = (self.starts[group], self.starts[group + 1]);
        (first + ((u128::from(key) * (end - first) as u128) >> 64) as usize) as u32
    }

    fn bucket_of(&self, chunk: u32) -> u32 {
        (chunk as usize * self.buckets.count / self.total()) as u32
    }

    fn chunks_in(&self, bucket: u32) -> Range<usize> {
        let start = |bucket: u32| (bucket as usize * self.total()).div_ceil(self.buckets.count);
        start(bucket)..start(bucket + 1)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Deal {
    /// Sorted.
    groups: Vec<Vec<u8>>,
    shares: Shares,
    dealt_bytes: usize,
    numbering: Option<Numbering>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DealReport {
    pub(super) bucket_bytes: Vec<usize>,
    pub(super) fingerprints: Vec<u64>,
}

impl Deal {
    pub(super) fn new(
        groups: &[LargeGroup],
        chunks_for_rows: impl Fn(u64) -> usize,
        (buckets, dealt_bytes): (Buckets, usize),
        numbering: Option<Numbering>,
    ) -> Self {
        let mut starts = vec![0];
        for group in groups {
            starts.push(starts[starts.len() - 1] + chunks_for_rows(group.rows));
        }
        let groups = groups.iter().map(|group| group.key.clone()).collect();
        Self { groups, shares: Shares { starts, buckets }, dealt_bytes, numbering }
    }

    pub(super) fn arrange(&self, no_rows: Matrix, keeps_payload: bool) -> Arrange {
        Arrange { shares: self.shares.clone(), no_rows, keeps_payload }
    }
}

impl Step for Deal {
    const NAME: &str = "DealChunksExec";
    type Report = DealReport;

    fn run(&self, partition: &Partition) -> Result<DealReport> {
        let buckets = self.shares.buckets;
        let (mut bucket_bytes, mut fingerprints) =
            (vec![0; buckets.count], vec![0u64; self.groups.len()]);
        for rows in drain_scanned(partition, Role::Base, self.numbering.as_ref(), self.dealt_bytes)
        {
            let rows = rows?;
            let keys = row_keys(&rows)?;
            let chunks = keys.iter().enumerate().map(|(row, &key)| {
                let group = self.groups[1..]
                    .partition_point(|other| &other[..] <= rows.coordinates.key(row));
                fingerprints[group] = fingerprints[group].wrapping_add(key);
                self.shares.chunk_of(group, key)
            });
            let chunks: Vec<_> = chunks.collect();
            let chosen = chunks.iter().map(|&chunk| self.shares.bucket_of(chunk));
            partition.scatter(chosen, buckets.parts_of(DEALT), |members| {
                let bucket = self.shares.bucket_of(chunks[members[0] as usize]);
                let dealt = Dealt {
                    keys: members.iter().map(|&row| keys[row as usize]).collect(),
                    chunks: members.iter().map(|&row| chunks[row as usize]).collect(),
                    rows: Rows {
                        coordinates: rows.coordinates.take_coordinates(&members),
                        payload: rows.payload.take(&UInt32Array::from(members))?,
                    },
                };
                bucket_bytes[bucket as usize] += dealt.rows.weight() as usize;
                Ok(dealt)
            })?;
        }
        Ok(DealReport { bucket_bytes, fingerprints })
    }
}

/// Sorts each bucket into its chunks.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Arrange {
    shares: Shares,
    /// What an empty chunk holds.
    no_rows: Matrix,
    keeps_payload: bool,
}

/// A partition's chunks, in order.
struct Held {
    no_rows: Matrix,
    slots: Vec<Slot>,
}

/// One chunk.
struct Slot {
    group: usize,
    /// Within the group.
    number: u64,
    rows: usize,
    /// With its hints, unless it is in [`UNPINNED`].
    pinned: Option<(ChunkRows, Vec<u32>)>,
}

impl Arrange {
    fn keep(&self, partition: &Partition, chunk: usize, chunk_rows: ChunkRows) -> Result<Slot> {
        let group = self.shares.starts.partition_point(|&start| start <= chunk) - 1;
        let rows = chunk_rows.keys.len();
        let bytes = chunk_rows.values.bytes() + rows * size_of::<(u64, u32)>();
        let pinned = if partition.pin(bytes)? {
            Some((chunk_rows, Vec::new()))
        } else {
            partition.keep(UNPINNED, &chunk_rows)?;
            None
        };
        Ok(Slot { group, number: (chunk - self.shares.starts[group]) as u64, rows, pinned })
    }
}

impl Step for Arrange {
    const NAME: &str = "ArrangeChunksExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let mut slots = Vec::new();
        for bucket in self.shares.buckets.owned_by(partition.id) {
            let dealt =
                partition.drain_chunks(DEALT.part(bucket), usize::MAX).next().transpose()?;
            let mut order: Vec<(u32, u64, u32)> = Vec::new();
            if let Some(Dealt { keys, chunks, .. }) = &dealt {
                order.extend(
                    (0..)
                        .zip(keys.iter().zip(chunks))
                        .map(|(row, (&key, &chunk))| (chunk, key, row)),
                );
            }
            order
                .sort_unstable_by_key(|&(chunk, key, _)| u128::from(chunk) << 64 | u128::from(key));
            let mut rest = &order[..];
            for chunk in self.shares.chunks_in(bucket) {
                let own;
                (own, rest) = rest.split_at(rest.partition_point(|row| row.0 as usize == chunk));
                let (keys, members): (Vec<_>, Vec<_>) =
                    own.iter().map(|&(_, key, row)| (key, row)).unzip();
                let mut coordinates = Coordinates::of(self.no_rows.clone());
                if let Some(Dealt { rows, .. }) = dealt.as_ref().filter(|_| !members.is_empty()) {
                    coordinates = rows.coordinates.take_coordinates(&members);
                    if self.keeps_payload {
                        partition.keep(
                            CHUNK_PAYLOADS,
                            &rows.payload.take(&UInt32Array::from(members))?,
                        )?;
                    }
                }
                slots.push(self.keep(
                    partition,
                    chunk,
                    ChunkRows { keys: keys.into(), values: coordinates },
                )?);
            }
        }
        partition.hold(Held { no_rows: self.no_rows.clone(), slots });
        Ok(())
    }
}

/// How many rows of each large group the partition has, if any.
pub(in crate::functions::clustering) fn rows_held(
    partition: &Partition,
) -> Result<HashMap<usize, usize>> {
    let held = partition.held::<Held>()?;
    let groups = held.slots.chunk_by(|a, b| a.group == b.group);
    Ok(groups.map(|slots| (slots[0].group, slots.iter().map(|slot| slot.rows).sum())).collect())
}

/// Visits the partition's chunks in order, each with its group and its number there.
pub(in crate::functions::clustering) fn for_each_chunk(
    partition: &Partition,
    mut visit: impl FnMut(usize, u64, Chunk) -> Result<()>,
) -> Result<()> {
    let (mut held, mut unpinned) = (partition.held::<Held>()?, partition.read(UNPINNED));
    let Held { no_rows, slots } = &mut *held;
    for slot in slots {
        partition.check_cancelled()?;
        let mut read;
        let (chunk_rows, hints) = match &mut slot.pinned {
            Some(pinned) => pinned,
            None => {
                let chunk_rows =
                    unpinned.next().ok_or_else(|| internal_datafusion_err!("a chunk is gone"))?;
                read = (chunk_rows?, Vec::new());
                &mut read
            }
        };
        let mut widened = Vec::new();
        let rows =
            if slot.rows == 0 { no_rows.view() } else { chunk_rows.values.vectors(&mut widened) };
        visit(slot.group, slot.number, Chunk { rows, keys: &chunk_rows.keys, hints })?;
    }
    Ok(())
}
