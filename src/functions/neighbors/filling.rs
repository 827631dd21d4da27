//! In plain SQL, a pair without a distance is not dropped, but sorts last. So where a rewritten join finds fewer
//! than k neighbours, such pairs *fill* the list, by id.
//!
//! Any row of the base can fill for an unusable query, and only an unusable row for another. They are searched as
//! rows that are all at one place, and come out with a distance of NaN.

use std::ops::Range;

use arrow::array::{Int64Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::{Kernel, Matrix, Metric, Neighbors};
use serde::{Deserialize, Serialize};

use super::Output;
use crate::rows::{
    Coordinates, Loaded, Numbering, Payload, Role, Rows, Unmatched, scanned, unusable,
};
use crate::runtime::{
    Coordinator, Mailbox, Partition, Step, Workspace, block, concat_blocks, mailbox,
};
use crate::search::{
    Arranged, Condition, Conditioned, Found, IndexedRows, Limits, Pairs, Request, queries_of, whole,
};

/// The base's unusable rows, and then its others.
const FILLERS: [Mailbox<Arranged>; 2] = [mailbox!("unusable fillers"), mailbox!("usable fillers")];
const SHORT: Mailbox<Short> = mailbox!("short lists");
/// Of the fillers, and of the pairs, that are held at once.
const BLOCK_BYTES: usize = 2 << 20;
const BYTES_PER_PAIR: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Filling {
    condition: Condition,
    output: Output,
}

/// Queries, with the lengths of their lists so far.
pub(super) struct Short {
    lengths: ScalarBuffer<u32>,
    payload: Payload,
}

block!(Short { lengths, payload });

impl Short {
    pub fn keep(&self, partition: &Partition) -> Result<()> {
        partition.keep(SHORT, self)
    }
}

fn at_one_place(payload: Payload) -> Rows {
    Rows { coordinates: Coordinates::of(Matrix::new(vec![0.0; payload.len()], 1, false)), payload }
}

impl Filling {
    /// Only filling tells which queries stay unmatched, so it takes those over from the `output`.
    pub fn new(condition: Condition, output: &mut Output) -> Self {
        let own = Self { condition, output: output.clone() };
        output.keeps_unmatched = false;
        own
    }

    pub async fn share(
        &self,
        coordinator: &Coordinator,
        base: &Loaded,
        queries: &Loaded,
    ) -> Result<()> {
        let needs_usable = queries.totals.unusable_rows > 0;
        if needs_usable || base.totals.unusable_rows > 0 {
            coordinator
                .claim(Workspace::ROOMY, Workspace::LEAST, "pairs without a distance")
                .await?;
            let (numbering, columns) = (base.numbering.clone(), self.output.neighbor_columns);
            coordinator.run(ShareFillers { numbering, columns, needs_usable }).await?;
        }
        Ok(())
    }

    pub fn short_lists(
        queries: &Payload,
        slice: &[Range<usize>],
        found: &Found,
        k: Option<usize>,
    ) -> Result<Option<Short>> {
        let short = queries_of(slice).zip(found.lists()).filter(|it| Some(it.1.len()) < k);
        let (rows, lengths): (Vec<_>, Vec<_>) =
            short.map(|(query, list)| (query as u32, list.len() as u32)).unzip();
        (!rows.is_empty())
            .then(|| Ok(Short { lengths: lengths.into(), payload: queries.take(&rows.into())? }))
            .transpose()
    }

    pub fn emit(&self, partition: &Partition, unmatched: &Unmatched, k: usize) -> Result<()> {
        let empty = |payload: Result<Payload>| {
            payload.map(|payload| Short { lengths: vec![0; payload.len()].into(), payload })
        };
        for short in
            partition.drain_chunks(SHORT, BLOCK_BYTES).chain(unmatched.drain(partition).map(empty))
        {
            self.fill(partition, short?, &FILLERS[..1], k)?;
        }
        partition
            .drain_chunks(unusable(Role::Queries), BLOCK_BYTES)
            .map(empty)
            .try_for_each(|short| self.fill(partition, short?, &FILLERS, k))
    }

    fn fill(
        &self,
        partition: &Partition,
        short: Short,
        fillers: &[Mailbox<Arranged>],
        k: usize,
    ) -> Result<()> {
        let (schema, limits) = (partition.result_schema(), Limits::within(Some(k), f64::INFINITY));
        let step = (BLOCK_BYTES / BYTES_PER_PAIR / k).max(1);
        for first in (0..short.lengths.len()).step_by(step) {
            let some = first..short.lengths.len().min(first + step);
            let (queries, lengths, mut found) = (
                at_one_place(short.payload.slice(some.clone())),
                &short.lengths[some],
                None::<Found>,
            );
            let (slice, conditioned) = (
                whole(0..lengths.len()),
                Some(Conditioned { condition: &self.condition, queries: &queries.payload }),
            );
            let request = Request {
                coordinates: &queries.coordinates,
                slice: &slice,
                radii: None,
                is_own: false,
                limits,
                most_pairs: usize::MAX,
                conditioned,
            };
            for rows in fillers.iter().flat_map(|&mailbox| partition.read_shared(mailbox)) {
                found = Some(partition.compute(|| {
                    let rows = IndexedRows::open(rows?, Metric::Euclidean)?;
                    let (more, payload): (Neighbors, _) =
                        (request.search_all(partition, &rows)?, &rows.rows().payload);
                    found.map_or_else(
                        || Found::new(more.clone(), payload),
                        |found| found.merge(&more, payload, limits),
                    )
                })?);
            }
            let (mut owners, mut rows, mut ranks, mut is_matched) = (
                Vec::new(),
                Vec::new(),
                Vec::new(),
                Vec::from_iter(lengths.iter().map(|&it| it > 0)),
            );
            for (query, list) in found.iter().flat_map(Found::lists).enumerate() {
                for (rank, row) in (i64::from(lengths[query]) + 1..=k as i64).zip(list) {
                    owners.push(query as u32);
                    rows.push(row as u32);
                    ranks.push(rank);
                    is_matched[query] = true;
                }
            }
            if let Some(found) = found {
                let pairs = Pairs::new(vec![f64::NAN; rows.len()], rows, &found.pairs.payload)?;
                partition.emit(vec![self.output.of_pairs(
                    &schema,
                    &queries.payload,
                    &pairs,
                    || owners.into(),
                    || Int64Array::from(ranks.clone()),
                )?])?;
            }
            if self.output.keeps_unmatched {
                let alone = UInt32Array::from_iter_values(
                    (0..).zip(is_matched).filter(|it| !it.1).map(|it| it.0),
                );
                partition
                    .emit(vec![self.output.unmatched(&schema, &queries.payload.take(&alone)?)?])?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ShareFillers {
    numbering: Option<Numbering>,
    columns: usize,
    needs_usable: bool,
}

impl Step for ShareFillers {
    const NAME: &str = "ShareFillersExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let share = |to, blocks: Vec<Payload>| {
            let mut payload = concat_blocks(blocks)?;
            self.numbering.iter().for_each(|numbering| numbering.finish(&mut payload));
            partition.share(
                to,
                &partition.compute(|| {
                    Arranged::new(at_one_place(payload), Metric::Euclidean, Kernel::KdTree)
                })?,
            )
        };
        for rows in partition.drain_chunks(unusable(Role::Base), BLOCK_BYTES) {
            share(FILLERS[0], vec![rows?.leading(self.columns)])?;
        }
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        for rows in partition.read(scanned(Role::Base)).take_while(|_| self.needs_usable) {
            waiting.push(rows?.payload.leading(self.columns));
            bytes += waiting[waiting.len() - 1].bytes();
            if bytes >= BLOCK_BYTES {
                share(FILLERS[1], std::mem::take(&mut waiting))?;
                bytes = 0;
            }
        }
        if waiting.is_empty() { Ok(()) } else { share(FILLERS[1], waiting) }
    }
}
