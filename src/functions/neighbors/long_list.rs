//! One query's list, when it is too long to hold: an external merge sort.
//!
//! Each source's share fits in memory, and is stored as a sorted run of small blocks.

use datafusion::error::Result;

use crate::rows::Rows;
use crate::runtime::Runs;
use crate::search::{IndexedRows, Limits, Pairs, Request, Sources, whole};

/// Smaller blocks would be mostly framing.
pub(super) const LEAST_BLOCK_PAIRS: usize = 64;
/// By distance, and then id.
const ORDER: &[usize] = &[0, 1];

/// Passes the list to `emit` in order, piece by piece, holding about `most_pairs`.
pub(super) fn stream_list(
    sources: Sources,
    queries: &Rows,
    query: usize,
    most_pairs: usize,
    emit: impl FnMut(Pairs) -> Result<()>,
) -> Result<()> {
    let (Sources { partition, search, .. }, slice) = (sources, whole(query..query + 1));
    let mut limits = search.limits.without_ties();
    if limits.k.is_some() {
        let radii = sources.search_wave(
            queries,
            std::slice::from_ref(&slice),
            limits,
            usize::MAX,
            |_, found| Ok(found.radii(limits)[0]),
        )?;
        limits =
            Limits { k: None, max_distance: radii[0].unwrap_or(limits.max_distance), ..limits };
    }

    let block_pairs =
        (most_pairs / sources.count().min(Runs::<Pairs>::FAN_IN)).max(LEAST_BLOCK_PAIRS);
    let mut runs = Runs::new(partition, ORDER);
    let mut store_run = |source: &IndexedRows, is_own| {
        let request = Request { is_own, limits, ..search.request_for(queries, &slice) };
        let mut found = partition.compute(|| request.search_all(partition, source))?;
        let payload = sources.payload_of(request, source, &mut found)?;
        let blocks = found.distances.chunks(block_pairs).zip(found.rows.chunks(block_pairs));
        runs.add(
            blocks.map(|(distances, rows)| Pairs::new(distances.to_vec(), rows.to_vec(), &payload)),
        )
    };
    store_run(sources.cell, search.is_self_join)?;
    sources.for_each_support(|source| store_run(source, false))?;
    runs.merge(emit)
}
