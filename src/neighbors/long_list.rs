//! One query's list, when it is too long to hold: an external merge sort.
//!
//! Each source's share fits in memory, and is stored as a sorted run of small blocks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow::row::{RowConverter, Rows as SortKeys, SortField};
use datafusion::error::Result;

use crate::cells::IndexedRows;
use crate::input::Places;
use crate::lanes::{Lane, Mailbox, Topic};
use crate::search::{Limits, Pairs, Request, Sources, whole};

/// Smaller blocks would be mostly framing.
const LEAST_BLOCK_PAIRS: usize = 64;

fn run(number: usize) -> Mailbox<Pairs> {
    Mailbox::new(Topic::SortedPairs).part(number as u32)
}

/// Passes the list to `emit` in order, piece by piece, holding about `most_pairs`.
pub(super) fn stream_list(
    sources: Sources,
    places: &Places,
    query: usize,
    most_pairs: usize,
    emit: impl FnMut(Pairs) -> Result<()>,
) -> Result<()> {
    let (Sources { lane, search, .. }, slice) = (sources, whole(query..query + 1));
    let mut limits = search.limits.without_ties();
    if limits.k.is_some() {
        let radii = sources.search_wave(
            places,
            std::slice::from_ref(&slice),
            limits,
            usize::MAX,
            |_, found| Ok(found.radii(limits)[0]),
        )?;
        limits =
            Limits { k: None, max_distance: radii[0].unwrap_or(limits.max_distance), ..limits };
    }

    let (block_pairs, mut runs) = ((most_pairs / sources.count()).max(LEAST_BLOCK_PAIRS), 0);
    let mut store_run = |source: &IndexedRows, is_own| {
        let request = Request { is_own, limits, ..search.request(places, &slice) };
        let (found, labels) =
            (lane.compute(|| request.search_all(lane, source))?, sources.neighbor_labels(source));
        for (distances, rows) in
            found.distances.chunks(block_pairs).zip(found.rows.chunks(block_pairs))
        {
            lane.keep(run(runs), &Pairs::new(distances.to_vec(), rows.to_vec(), &labels)?)?;
        }
        runs += usize::from(!found.rows.is_empty());
        Ok(())
    };
    store_run(sources.cell, search.is_self_join)?;
    sources.for_each_support(|source| store_run(source, false))?;
    let ids = SortField::new(sources.cell.rows().labels.ids().data_type().clone());
    merge(lane, runs, &RowConverter::new(vec![ids])?, emit)
}

fn merge(
    lane: &Lane,
    runs: usize,
    ids: &RowConverter,
    mut emit: impl FnMut(Pairs) -> Result<()>,
) -> Result<()> {
    let next_block = |number| -> Result<Option<(Pairs, SortKeys)>> {
        let Some(pairs) = lane.drain(run(number)).next().transpose()? else { return Ok(None) };
        let keys = ids.convert_columns(std::slice::from_ref(pairs.labels.ids()))?;
        Ok(Some((pairs, keys)))
    };
    // No distance is negative, so its bits sort as it does.
    let entry = |(pairs, keys): &(Pairs, SortKeys), number: usize, at: usize| {
        Reverse((pairs.distances[at].to_bits(), keys.row(at).owned(), number, at))
    };
    let mut blocks = (0..runs)
        .filter_map(|number| next_block(number).transpose())
        .collect::<Result<Vec<_>>>()?;
    let mut heap: BinaryHeap<_> =
        blocks.iter().enumerate().map(|(number, block)| entry(block, number, 0)).collect();
    let (mut distances, mut picks) = (Vec::new(), Vec::new());
    while let Some(Reverse((distance, _, number, at))) = heap.pop() {
        distances.push(f64::from_bits(distance));
        picks.push((number, at));
        if at + 1 < blocks[number].0.distances.len() {
            heap.push(entry(&blocks[number], number, at + 1));
            continue;
        }
        let labels: Vec<_> = blocks.iter().map(|(pairs, _)| &pairs.labels).collect();
        emit(Pairs::picked(std::mem::take(&mut distances), &std::mem::take(&mut picks), &labels)?)?;
        if let Some(block) = next_block(number)? {
            heap.push(entry(&block, number, 0));
            blocks[number] = block;
        }
    }
    Ok(())
}
