//! Deals the large groups' rows into chunks, and keeps those where each pass finds them.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::clustering::{Chunk, RowCodes};
use pknn_kernels::{Matrix, Metric};
use serde::{Deserialize, Serialize};

use super::LargeGroup;
use crate::rows::{Coordinates, Numbering, Payload, Role, Rows, drain_scanned, row_keys};
use crate::runtime::{Buckets, Keyed, Mailbox, Partition, Step, block, concat_blocks, mailbox};

/// Each piece of a bucket is a part.
const DEALT: Mailbox<Dealt> = mailbox!("dealt");
/// The chunks that memory has no room for, in order.
const UNPINNED: Mailbox<ChunkRows> = mailbox!("chunks");
/// Those of the chunks in order, each in one block or several.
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
    /// Each bucket is so many ranges of keys, since a chunk with its payload may not fit in memory.
    pieces: usize,
}

impl Shares {
    fn total(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Also gives the piece, numbered over all buckets.
    fn chunk_of(&self, group: usize, key: u64) -> (u32, u32) {
        let (first, end) = (self.starts[group], self.starts[group + 1]);
        let place = u128::from(key) * (end - first) as u128;
        let chunk = first + (place >> 64) as usize;
        let bucket = chunk * self.buckets.count / self.total();
        if self.pieces == 1 {
            return (chunk as u32, bucket as u32);
        }
        let chunks = self.chunks_in(bucket as u32);
        let within = ((chunk - chunks.start) as u128) << 64 | u128::from(place as u64);
        let piece = (within / chunks.len() as u128 * self.pieces as u128) >> 64;
        (chunk as u32, (bucket * self.pieces + piece as usize) as u32)
    }

    /// A bucket's all have one owner.
    fn all_pieces(&self) -> Buckets {
        Buckets { count: self.buckets.count * self.pieces, ..self.buckets }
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
    metric: Metric,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DealReport {
    pub(super) piece_bytes: Vec<usize>,
    pub(super) fingerprints: Vec<u64>,
}

impl Deal {
    pub(super) fn new(
        groups: &[LargeGroup],
        chunks_for_rows: impl Fn(u64) -> usize,
        (buckets, dealt_bytes): (Buckets, usize),
        pieces: usize,
        numbering: Option<Numbering>,
        metric: Metric,
    ) -> Self {
        let mut starts = vec![0];
        for group in groups {
            starts.push(starts[starts.len() - 1] + chunks_for_rows(group.rows));
        }
        let groups = groups.iter().map(|group| group.key.clone()).collect();
        Self { groups, shares: Shares { starts, buckets, pieces }, dealt_bytes, numbering, metric }
    }

    pub(super) fn arrange(&self, no_rows: Matrix, keeps_payload: bool) -> Arrange {
        Arrange { shares: self.shares.clone(), no_rows, keeps_payload, metric: self.metric }
    }
}

impl Step for Deal {
    const NAME: &str = "DealChunksExec";
    type Report = DealReport;

    fn run(&self, partition: &Partition) -> Result<DealReport> {
        let buckets = self.shares.all_pieces();
        let (mut piece_bytes, mut fingerprints) =
            (vec![0; buckets.count], vec![0u64; self.groups.len()]);
        for rows in drain_scanned(partition, Role::Base, self.numbering.as_ref(), self.dealt_bytes)
        {
            let rows = rows?;
            let keys = row_keys(&rows, self.metric)?;
            let chunks = keys.iter().enumerate().map(|(row, &key)| {
                let group = self.groups[1..]
                    .partition_point(|other| &other[..] <= rows.coordinates.key(row));
                fingerprints[group] = fingerprints[group].wrapping_add(key);
                self.shares.chunk_of(group, key)
            });
            let (chunks, pieces): (Vec<_>, Vec<_>) = chunks.unzip();
            partition.scatter(pieces.iter().copied(), buckets.parts_of(DEALT), |members| {
                let piece = pieces[members[0] as usize];
                let dealt = Dealt {
                    keys: members.iter().map(|&row| keys[row as usize]).collect(),
                    chunks: members.iter().map(|&row| chunks[row as usize]).collect(),
                    rows: Rows {
                        coordinates: rows.coordinates.take_coordinates(&members),
                        payload: rows.payload.take(&UInt32Array::from(members))?,
                    },
                };
                piece_bytes[piece as usize] += dealt.rows.weight() as usize;
                Ok(dealt)
            })?;
        }
        Ok(DealReport { piece_bytes, fingerprints })
    }
}

/// Sorts each piece of a bucket into its chunks.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Arrange {
    shares: Shares,
    /// What an empty chunk holds.
    no_rows: Matrix,
    keeps_payload: bool,
    metric: Metric,
}

/// A partition's chunks, in order.
struct Held {
    no_rows: Matrix,
    metric: Metric,
    slots: Vec<Slot>,
}

/// One chunk.
struct Slot {
    group: usize,
    /// Within the group.
    number: u64,
    rows: usize,
    weight: f64,
    /// With its hints, unless it is in [`UNPINNED`].
    pinned: Option<(ChunkRows, Vec<u32>, RowCodes)>,
}

impl Arrange {
    /// Adds the piece's rows to those of their chunks, of which `found` starts with the `first`.
    fn sort(
        &self,
        partition: &Partition,
        dealt: Dealt,
        first: usize,
        found: &mut [Vec<ChunkRows>],
    ) -> Result<()> {
        let Dealt { keys, chunks, rows } = dealt;
        let order =
            (0..).zip(keys.iter().zip(&chunks)).map(|(row, (&key, &chunk))| (chunk, key, row));
        let mut order: Vec<(u32, u64, u32)> = order.collect();
        order.sort_unstable_by_key(|&(chunk, key, _)| u128::from(chunk) << 64 | u128::from(key));
        for own in order.chunk_by(|a, b| a.0 == b.0) {
            let (keys, members): (Vec<_>, Vec<_>) =
                own.iter().map(|&(_, key, row)| (key, row)).unzip();
            let values = rows.coordinates.take_coordinates(&members);
            found[own[0].0 as usize - first].push(ChunkRows { keys: keys.into(), values });
            if self.keeps_payload {
                partition.keep(CHUNK_PAYLOADS, &rows.payload.take(&UInt32Array::from(members))?)?;
            }
        }
        Ok(())
    }

    fn keep(&self, partition: &Partition, chunk: usize, pieces: Vec<ChunkRows>) -> Result<Slot> {
        let chunk_rows = match pieces.is_empty() {
            true => {
                ChunkRows { keys: Vec::new().into(), values: Coordinates::of(self.no_rows.clone()) }
            }
            false => concat_blocks(pieces)?,
        };
        let group = self.shares.starts.partition_point(|&start| start <= chunk) - 1;
        let rows = chunk_rows.keys.len();
        let weight =
            chunk_rows.values.weights().map_or(rows as f64, |weights| weights.iter().sum());
        let bytes = chunk_rows.values.bytes()
            + rows * (size_of::<(u64, u32)>() + RowCodes::bytes_per_row(chunk_rows.values.dims()));
        let pinned = if partition.pin(bytes)? {
            Some((chunk_rows, Vec::new(), RowCodes::default()))
        } else {
            partition.keep(UNPINNED, &chunk_rows)?;
            None
        };
        Ok(Slot { group, number: (chunk - self.shares.starts[group]) as u64, rows, weight, pinned })
    }
}

impl Step for Arrange {
    const NAME: &str = "ArrangeChunksExec";
    /// Each chunk's group, its number there, and its weight.
    type Report = Vec<(usize, u64, f64)>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let mut slots = Vec::new();
        for bucket in self.shares.buckets.owned_by(partition.id) {
            let (chunks, pieces) = (self.shares.chunks_in(bucket), self.shares.pieces as u32);
            let mut found: Vec<_> = chunks.clone().map(|_| Vec::new()).collect();
            for piece in bucket * pieces..(bucket + 1) * pieces {
                if let Some(dealt) = partition.drain_chunks(DEALT.part(piece), usize::MAX).next() {
                    self.sort(partition, dealt?, chunks.start, &mut found)?;
                }
            }
            for (chunk, pieces) in chunks.zip(found) {
                slots.push(self.keep(partition, chunk, pieces)?);
            }
        }
        let weights = slots.iter().map(|slot| (slot.group, slot.number, slot.weight)).collect();
        partition.hold(Held { no_rows: self.no_rows.clone(), metric: self.metric, slots });
        Ok(weights)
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
    let (Held { no_rows, metric, slots }, mut widened) = (&mut *held, Vec::new());
    for slot in slots {
        partition.check_cancelled()?;
        let mut read;
        let (chunk_rows, hints, codes) = match &mut slot.pinned {
            Some(pinned) => pinned,
            None => {
                let chunk_rows =
                    unpinned.next().ok_or_else(|| internal_datafusion_err!("a chunk is gone"))?;
                read = (chunk_rows?, Vec::new(), RowCodes::default());
                &mut read
            }
        };

        let rows = if slot.rows == 0 {
            no_rows.view()
        } else {
            chunk_rows.values.embedded(*metric, &mut widened)
        };
        visit(
            slot.group,
            slot.number,
            Chunk {
                rows,
                keys: &chunk_rows.keys,
                weights: chunk_rows.values.weights(),
                hints,
                codes,
            },
        )?;
    }
    Ok(())
}
