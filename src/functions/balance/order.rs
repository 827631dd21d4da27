//! Puts the rows in the order of their keys, by a sample sort if they did not arrive so.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::compute::{SortColumn, lexsort_to_indices, take};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use crate::rows::{BLOCK_BYTES, Payload};
use crate::runtime::{
    Coordinator, Mailbox, Partition, PartitionId, Runs, Step, Workspace, mailbox,
};

pub(super) const CHUNKS: Mailbox<Payload> = mailbox!("chunks");
const UNSORTED: Mailbox<Payload> = mailbox!("unsorted");

/// One block of [`CHUNKS`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub rows: u64,
    bytes: u64,
    is_sorted: bool,
    /// Keys, as bytes that compare alike.
    pub first: Vec<u8>,
    middle: Vec<u8>,
    pub last: Vec<u8>,
}

fn as_bytes(keys: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    Ok(converter.convert_columns(std::slice::from_ref(keys))?)
}

impl Chunk {
    /// Repeated ids count as unsorted, since only the sort settles their order.
    pub fn of(payload: &Payload, key: usize, may_repeat: bool) -> Result<Self> {
        let (keys, rows) = (&payload.0[key], payload.len());
        let is_sorted = match keys.as_primitive_opt::<Int64Type>() {
            Some(ids) if !may_repeat => ids.values().is_sorted_by(|a, b| a < b),
            _ => {
                let order = make_comparator(keys, keys, Default::default())?;
                (1..rows)
                    .map(|row| order(row - 1, row))
                    .all(|it| it.is_lt() || may_repeat && it.is_eq())
            }
        };
        let picks = UInt32Array::from_iter_values([0, rows / 2, rows - 1].map(|row| row as u32));
        let picked = as_bytes(&take(keys, &picks, None)?)?;
        let [first, middle, last] = [0, 1, 2].map(|at| picked.row(at).data().to_vec());
        Ok(Self {
            rows: rows as u64,
            bytes: payload.bytes() as u64,
            is_sorted,
            first,
            middle,
            last,
        })
    }
}

/// Every partition's chunks, as its mailbox has them.
pub(super) struct ChunkList {
    pub by_partition: Vec<Vec<Chunk>>,
}

impl ChunkList {
    pub fn new(partitions: usize) -> Self {
        Self { by_partition: (0..partitions).map(|_| Vec::new()).collect() }
    }

    pub fn rows(&self) -> u64 {
        self.by_partition.iter().flatten().map(|chunk| chunk.rows).sum()
    }

    /// Each chunk with its partition, by key. None unless that is each partition's own order too.
    pub fn in_order(&self, may_repeat: bool) -> Option<Vec<(PartitionId, &Chunk)>> {
        let follows = |a: &Chunk, b: &Chunk| a.last < b.first || may_repeat && a.last == b.first;
        let partitions = self.by_partition.iter().enumerate();
        let mut all: Vec<_> = partitions
            .flat_map(|(partition, own)| own.iter().map(move |it| (PartitionId(partition), it)))
            .collect();
        all.sort_by_key(|(_, chunk)| (&chunk.first, &chunk.last));
        let is_in_order = all.iter().all(|(_, chunk)| chunk.is_sorted)
            && all.is_sorted_by(|(_, a), (_, b)| follows(a, b))
            && self.by_partition.iter().all(|own| own.is_sorted_by(follows));
        is_in_order.then_some(all)
    }

    /// Sorts by the columns in `order`, of which the first is the key.
    pub async fn sorted(&self, coordinator: &Coordinator, order: Vec<usize>) -> Result<Self> {
        let (chunks, partitions) = (self.by_partition.iter().flatten(), coordinator.partitions());
        let mut sample: Vec<_> = chunks.clone().map(|chunk| &chunk.middle).collect();
        sample.sort_unstable();
        let splitters = (1..partitions)
            .map(|partition| sample[partition * sample.len() / partitions].clone())
            .collect();
        let share =
            chunks.map(|chunk| chunk.bytes + 8 * chunk.rows).sum::<u64>() as usize / partitions;
        let workspace = coordinator
            .claim(Workspace::for_cell(share + share / 4), Workspace::LEAST, "sorting")
            .await?;
        coordinator.run(RouteByKey { key: order[0], splitters }).await?;
        Ok(Self { by_partition: coordinator.run(SortByKey { order, workspace }).await? })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RouteByKey {
    key: usize,
    /// The first key of each partition but the first.
    splitters: Vec<Vec<u8>>,
}

impl Step for RouteByKey {
    const NAME: &str = "RouteByKeyExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        for payload in partition.drain(CHUNKS) {
            let payload = payload?;
            let keys = as_bytes(&payload.0[self.key])?;
            let owners = keys
                .iter()
                .map(|key| self.splitters.partition_point(|it| it[..] <= *key.data()) as u32);
            let to = |owner| (PartitionId(owner as usize), UNSORTED);
            partition.scatter(owners, to, |rows| payload.take(&rows.into()))?;
        }
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SortByKey {
    order: Vec<usize>,
    workspace: Workspace,
}

impl SortByKey {
    fn sort(&self, payload: Payload) -> Result<impl Iterator<Item = Result<Payload>>> {
        let column = |&at: &usize| SortColumn { values: payload.0[at].clone(), options: None };
        let order = lexsort_to_indices(&self.order.iter().map(column).collect::<Vec<_>>(), None)?;
        let bytes = BLOCK_BYTES.min(self.workspace.cell_bytes() / Runs::<Payload>::FAN_IN);
        let (rows, step) =
            (payload.len(), (bytes / payload.bytes().div_ceil(payload.len()).max(1)).max(1));
        Ok((0..rows)
            .step_by(step)
            .map(move |first| payload.take(&order.slice(first, step.min(rows - first)))))
    }
}

impl Step for SortByKey {
    const NAME: &str = "SortByKeyExec";
    type Report = Vec<Chunk>;

    fn run(&self, partition: &Partition) -> Result<Vec<Chunk>> {
        let (mut runs, mut chunks) = (Runs::new(partition, &self.order), Vec::new());
        let mut keep = |payload: Payload| {
            chunks.push(Chunk::of(&payload, self.order[0], true)?);
            partition.keep(CHUNKS, &payload)
        };
        for payload in partition.drain_chunks(UNSORTED, self.workspace.cell_bytes()) {
            let mut blocks = self.sort(payload?)?;
            if runs.is_empty() && !partition.holds(UNSORTED) {
                blocks.try_for_each(|payload| keep(payload?))?;
            } else {
                runs.add(blocks)?;
            }
        }
        runs.merge(keep)?;
        Ok(chunks)
    }
}
