//! Takes a cell's components in the order of their ranks, in *parts* that fit memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Float64Array, UInt32Array};
use datafusion::error::Result;
use pknn_kernels::Neighbors;
use pknn_kernels::partition::rows_by_pivot;

use super::gather::{Ranked, gathered};
use super::survivors::Sieve;
use crate::rows::PerRow;
use crate::runtime::{Mailbox, Partition, mailbox};
use crate::search::{Arranged, CellId, Condition, Found, Search};

const SAMPLES_PER_PART: u64 = 32;
const PARTS: Mailbox<Ranked> = mailbox!("ranked parts");
/// Of the component that the last part ended in.
const SURVIVORS: Mailbox<Arranged> = mailbox!("earlier survivors");

pub(super) fn emit_components(
    partition: &Partition,
    search: &Search,
    home: CellId,
    condition: Option<&Condition>,
    output: &PerRow,
) -> Result<()> {
    let (mut open, parts) = (Vec::new(), cut(partition, search, gathered(home))?);
    for (at, &mailbox) in parts.iter().enumerate().filter(|it| partition.holds(*it.1)) {
        let ranked = sorted(partition.take_all(mailbox)?)?;
        let (rows, mut components) = (&ranked.rows, Vec::<Range<usize>>::new());
        for row in 0..rows.len() {
            let start =
                components.pop_if(|last| ranked.component(last.start) == ranked.component(row));
            components.push(start.map_or(row, |last| last.start)..row + 1);
        }
        if ranked.component(0) != open {
            partition.discard(SURVIVORS);
        }
        let (sieve, ids) =
            (Sieve::new(partition, search, condition, rows)?, rows.payload.leading(1));
        let mut none = Neighbors::default();
        none.push_empty(rows.len());
        let mut found = Found::new(none, &ids)?;
        for earlier in partition.read(SURVIVORS) {
            let (earlier, nearest) =
                partition.compute(|| sieve.search(earlier?, components[0].clone()))?;
            found = found.merge(&sieve.as_lists(&nearest), &earlier, sieve.limits)?;
        }
        let is_covered = Vec::from_iter(found.lists().map(|list| !list.is_empty()));
        let nearest = partition.compute(|| sieve.nearest_survivors(&components, &is_covered))?;
        let found = found.merge(&sieve.as_lists(&nearest), &ids, sieve.limits)?;

        let last = components[components.len() - 1].clone();
        if last.start > 0 {
            partition.discard(SURVIVORS);
        }
        open = ranked.component(last.start).into();
        let survivors = Vec::from_iter(
            last.filter(|&row| !is_covered[row] && nearest[row].is_none()).map(|row| row as u32),
        );
        if at + 1 < parts.len() && !survivors.is_empty() {
            let survivors = sieve.rows.take(survivors)?;
            partition.keep(SURVIVORS, &partition.compute(|| sieve.arrange(survivors))?)?;
        }
        let positions: UInt32Array =
            found.lists().map(|mut list| list.next().map(|at| at as u32)).collect();
        let results = [
            found.pairs.payload.ids().clone(),
            Arc::new(Float64Array::new(found.pairs.distances, None)),
        ];
        output.emit(partition, search.workspace, &rows.payload, &positions, &results)?;
    }
    partition.discard(SURVIVORS);
    Ok(())
}

/// The mailboxes of consecutive ranges of ranks.
fn cut(
    partition: &Partition,
    search: &Search,
    all: Mailbox<Ranked>,
) -> Result<Vec<Mailbox<Ranked>>> {
    let stride = (search.workspace.cell_bytes() as u64 / 2 / SAMPLES_PER_PART).max(1);
    let (mut sample, mut passed) = (Vec::new(), 0);
    for ranked in partition.read(all) {
        let Ranked { ranks, rows } = ranked?;
        let weight = rows.weight().div_ceil(rows.len() as u64);
        for rank in ranks.iter().flatten() {
            passed += weight + rank.len() as u64;
            if passed >= stride {
                sample.push(rank.to_vec());
                passed = 0;
            }
        }
    }
    sample.sort_unstable();
    let splitters = Vec::from_iter(sample.into_iter().step_by(SAMPLES_PER_PART as usize).skip(1));
    if splitters.is_empty() {
        return Ok(vec![all]);
    }
    for ranked in partition.drain_chunks(all, search.workspace.chunk_bytes()) {
        let ranked = ranked?;
        let part_of = |rank: &[u8]| splitters.partition_point(|it| it[..] <= *rank) as u32;
        let parts = rows_by_pivot(
            &Vec::from_iter(ranked.ranks.iter().flatten().map(part_of)),
            splitters.len() + 1,
        );
        for (part, rows) in (0..).zip(parts).filter(|it| !it.1.is_empty()) {
            partition.keep(PARTS.part(part), &ranked.take(rows)?)?;
        }
    }
    Ok((0..=splitters.len() as u32).map(|part| PARTS.part(part)).collect())
}

fn sorted(ranked: Ranked) -> Result<Ranked> {
    let mut order = Vec::from_iter(0..ranked.rows.len() as u32);
    order.sort_unstable_by_key(|&row| ranked.ranks.value(row as usize));
    ranked.take(order)
}
