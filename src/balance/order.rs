//! Puts the rows in the order of their keys, by a sample sort if they did not arrive so.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::compute::{SortColumn, lexsort_to_indices, take};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use crate::input::{BLOCK_BYTES, Labels};
use crate::lanes::{Head, Lane, LaneId, Mailbox, Runs, Step, Topic, Workspace};

pub(super) const CHUNKS: Mailbox<Labels> = Mailbox::new(Topic::Chunks);
const UNSORTED: Mailbox<Labels> = Mailbox::new(Topic::Routed);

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
    pub fn of(labels: &Labels, key: usize, may_repeat: bool) -> Result<Self> {
        let (keys, rows) = (&labels.0[key], labels.len());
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
        Ok(Self { rows: rows as u64, bytes: labels.bytes() as u64, is_sorted, first, middle, last })
    }
}

/// Every lane's chunks, as its mailbox has them.
pub(super) struct ChunkList {
    pub by_lane: Vec<Vec<Chunk>>,
}

impl ChunkList {
    pub fn new(lanes: usize) -> Self {
        Self { by_lane: (0..lanes).map(|_| Vec::new()).collect() }
    }

    pub fn rows(&self) -> u64 {
        self.by_lane.iter().flatten().map(|chunk| chunk.rows).sum()
    }

    /// Each chunk with its lane, by key. None unless that is each lane's own order too.
    pub fn in_order(&self, may_repeat: bool) -> Option<Vec<(LaneId, &Chunk)>> {
        let follows = |a: &Chunk, b: &Chunk| a.last < b.first || may_repeat && a.last == b.first;
        let lanes = self.by_lane.iter().enumerate();
        let mut all: Vec<_> =
            lanes.flat_map(|(lane, own)| own.iter().map(move |it| (LaneId(lane), it))).collect();
        all.sort_by_key(|(_, chunk)| (&chunk.first, &chunk.last));
        let is_in_order = all.iter().all(|(_, chunk)| chunk.is_sorted)
            && all.is_sorted_by(|(_, a), (_, b)| follows(a, b))
            && self.by_lane.iter().all(|own| own.is_sorted_by(follows));
        is_in_order.then_some(all)
    }

    /// Sorts by the labels in `order`, of which the first is the key.
    pub async fn sorted(&self, head: &Head, order: Vec<usize>) -> Result<Self> {
        let (chunks, lanes) = (self.by_lane.iter().flatten(), head.lanes());
        let mut sample: Vec<_> = chunks.clone().map(|chunk| &chunk.middle).collect();
        sample.sort_unstable();
        let splitters =
            (1..lanes).map(|lane| sample[lane * sample.len() / lanes].clone()).collect();
        let share = chunks.map(|chunk| chunk.bytes + 8 * chunk.rows).sum::<u64>() as usize / lanes;
        let workspace =
            head.claim(Workspace::for_cell(share + share / 4), Workspace::LEAST, "sorting").await?;
        head.run(RouteByKey { key: order[0], splitters }).await?;
        Ok(Self { by_lane: head.run(SortByKey { order, workspace }).await? })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RouteByKey {
    key: usize,
    /// The first key of each lane but the first.
    splitters: Vec<Vec<u8>>,
}

impl Step for RouteByKey {
    const NAME: &str = "RouteByKeyExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        for labels in lane.drain(CHUNKS) {
            let (labels, mut by_lane) = (labels?, vec![Vec::new(); self.splitters.len() + 1]);
            for (row, key) in (0..).zip(&as_bytes(&labels.0[self.key])?) {
                by_lane[self.splitters.partition_point(|it| it[..] <= *key.data())].push(row);
            }
            for (to, rows) in by_lane.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                lane.send(LaneId(to), UNSORTED, &labels.take(&UInt32Array::from(rows))?)?;
            }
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
    fn sort(&self, labels: Labels) -> Result<impl Iterator<Item = Result<Labels>>> {
        let column = |&at: &usize| SortColumn { values: labels.0[at].clone(), options: None };
        let order = lexsort_to_indices(&self.order.iter().map(column).collect::<Vec<_>>(), None)?;
        let bytes = BLOCK_BYTES.min(self.workspace.cell_bytes() / Runs::<Labels>::FAN_IN);
        let (rows, step) =
            (labels.len(), (bytes / labels.bytes().div_ceil(labels.len()).max(1)).max(1));
        Ok((0..rows)
            .step_by(step)
            .map(move |first| labels.take(&order.slice(first, step.min(rows - first)))))
    }
}

impl Step for SortByKey {
    const NAME: &str = "SortByKeyExec";
    type Report = Vec<Chunk>;

    fn run(&self, lane: &Lane) -> Result<Vec<Chunk>> {
        let (mut runs, mut chunks) = (Runs::new(lane, &self.order), Vec::new());
        let mut keep = |labels: Labels| {
            chunks.push(Chunk::of(&labels, self.order[0], true)?);
            lane.keep(CHUNKS, &labels)
        };
        for labels in lane.drain_chunks(UNSORTED, self.workspace.cell_bytes()) {
            let mut blocks = self.sort(labels?)?;
            if runs.is_empty() && !lane.holds(UNSORTED) {
                blocks.try_for_each(|labels| keep(labels?))?;
            } else {
                runs.add(blocks)?;
            }
        }
        runs.merge(keep)?;
        Ok(chunks)
    }
}
