//! Merges the edges of each cell's queries, and reads them back as a search would give them.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::edges::{Edges, merge_edges};
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, Step, Workspace, concat_blocks, mailbox};
use crate::search::locations::{PAYLOAD_COLUMNS, cell_and_position, keys};
use crate::search::support::sent;
use crate::search::{CellId, Found, Pairs, Search, queries_of};

/// Each chunk of the cell's queries is a part of these two.
pub(super) fn unmerged(cell: CellId) -> Mailbox<Edges> {
    mailbox!("edges").cell(cell.0)
}

/// In order, and with each query's list in one block. A key is a cell and a position.
pub(crate) fn listed(cell: CellId) -> Mailbox<Edges> {
    mailbox!("lists").cell(cell.0)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MergeEdges(pub(super) Search);

impl Step for MergeEdges {
    const NAME: &str = "MergeEdgesExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        self.0.directory.for_each_cell(partition, |partition, home| {
            partition
                .parts(unmerged(home))
                .into_iter()
                .try_for_each(|chunk| self.merge(partition, home, chunk))
        })
    }
}

impl MergeEdges {
    fn merge(&self, partition: &Partition, home: CellId, chunk: u32) -> Result<()> {
        let (&Search { workspace, limits, .. }, mut waiting) = (&self.0, Vec::<Edges>::new());
        let keep = |blocks: Vec<Edges>| {
            let lists = concat_blocks(blocks)?;
            self.0.claim_support(partition, home, &lists)?;
            partition.keep(listed(home).part(chunk), &lists)
        };
        let mut bytes = 0;
        merge_edges(
            partition,
            workspace,
            unmerged(home).part(chunk),
            limits,
            |edges, mut kept, ranks| {
                if let Some(start) = ranks
                    .iter()
                    .position(|&rank| rank == 1)
                    .filter(|_| bytes >= workspace.wave_bytes())
                {
                    waiting.extend((start > 0).then(|| edges.take(&kept[..start])).transpose()?);
                    keep(std::mem::take(&mut waiting))?;
                    (kept, bytes) = (&kept[start..], 0);
                }
                if !kept.is_empty() {
                    let more = edges.take(kept)?;
                    bytes += more.pairs.payload.bytes() + more.len() * size_of::<(u32, u64, f64)>();
                    waiting.push(more);
                }
                Ok(())
            },
        )?;
        if waiting.is_empty() { Ok(()) } else { keep(waiting) }
    }
}

/// Stores the lists of an exact search of locations, where a condition keeps them from being only counted.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListPairs(pub Search);

impl Step for ListPairs {
    const NAME: &str = "ListPairsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let search = &self.0;
        let edges = |slice: &[Range<usize>], found: Found| {
            let queries = queries_of(slice)
                .zip(found.lists())
                .flat_map(|(query, list)| list.map(move |_| query as u32))
                .collect();
            let payload = found.pairs.payload.leading(PAYLOAD_COLUMNS);
            Ok(Edges {
                queries,
                keys: keys(&payload).clone(),
                pairs: Pairs { payload, ..found.pairs },
            })
        };
        search.directory.for_each_cell(partition, |partition, home| {
            let keep = |lists: &Edges| {
                search.claim_support(partition, home, lists)?;
                partition.keep(listed(home), lists)
            };
            search.for_each_run(
                partition,
                home,
                &search.read_cell(partition, home)?,
                |sources, queries, runs| {
                    sources.search_runs(queries, runs, edges, None, |wave| {
                        wave.iter().filter(|it| it.len() > 0).try_for_each(keep)
                    })
                },
            )
        })
    }
}

impl Search {
    /// Tells other cells which of their rows are in the lists, so that news can follow those.
    fn claim_support(&self, partition: &Partition, home: CellId, lists: &Edges) -> Result<()> {
        let mut by_cell = BTreeMap::<CellId, Vec<u32>>::new();
        let keys = lists.keys.iter().take_while(|_| self.remembers_support);
        for (cell, position) in keys.map(|&key| cell_and_position(key)).filter(|it| it.0 != home) {
            by_cell.entry(cell).or_default().push(position as u32);
        }
        by_cell.into_iter().try_for_each(|(cell, mut rows)| {
            rows.sort_unstable();
            rows.dedup();
            partition.send(
                self.directory.cell(cell).partition,
                sent(cell).part(home.0),
                &UInt32Array::from(rows),
            )
        })
    }
}

/// As [`Sources::search_runs`](crate::search::Sources::search_runs), for all the `queries`.
pub(crate) fn read_lists<T: Send>(
    partition: &Partition,
    workspace: Workspace,
    (mailbox, own_columns): (Mailbox<Edges>, Payload),
    queries: &Rows,
    finish: impl Fn(&[Range<usize>], Found) -> Result<T> + Sync,
    mut consume: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let none = Pairs::new(Vec::new(), Vec::new(), &own_columns)?;
    let last = Edges { queries: Vec::new().into(), keys: Vec::new().into(), pairs: none };
    let (mut next, slices_per_wave, widest_query) =
        (0, 2 * partition.threads(), queries.payload.widest());
    // The last block has no pairs, and takes the queries that follow every list.
    for edges in partition.drain(mailbox).chain([Ok(last)]) {
        let edges = edges?;
        let end = edges.queries.last().map_or(queries.len(), |&last| last as usize + 1);
        let pair_bytes = widest_query + edges.pairs.payload.widest() + size_of::<(u32, u64, f64)>();
        let most = (workspace.wave_bytes() / slices_per_wave / pair_bytes)
            .clamp(1, partition.batch_size());
        let first_pair =
            |query: usize| edges.queries.partition_point(|&other| (other as usize) < query);
        let mut slices = Vec::new();
        while next < end {
            let limit =
                edges.queries.get(first_pair(next) + most).map_or(end, |&query| query as usize);
            slices.push(next..limit.clamp(next + 1, next + most));
            next = slices[slices.len() - 1].end;
        }
        for wave in slices.chunks(slices_per_wave) {
            partition.advance(wave.iter().map(Range::len).sum());
            consume(partition.compute_each(wave.to_vec(), |slice| {
                let pairs = first_pair(slice.start)..first_pair(slice.end);
                let (owners, mut passed) = (&edges.queries[pairs.clone()], 0);
                let end_of = |query: usize| {
                    passed += owners[passed..]
                        .iter()
                        .take_while(|&&owner| owner as usize == query)
                        .count();
                    passed
                };
                let (ends, rows) = (
                    slice.clone().map(end_of).collect(),
                    pairs.clone().map(|at| at as u32).collect(),
                );
                let pairs =
                    Pairs::new(edges.pairs.distances[pairs].to_vec(), rows, &edges.pairs.payload)?;
                finish(&[slice], Found { ends, pairs })
            })?)?;
        }
    }
    Ok(())
}
