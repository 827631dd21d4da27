//! Where a cell keeps its lists, and how they are read back as a search would give them.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::UInt32Array;
use datafusion::error::Result;

use super::Edges;
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, Workspace, mailbox};
use crate::search::locations::cell_and_position;
use crate::search::support::sent;
use crate::search::{CellId, Found, Pairs, Search};

/// Each chunk of the cell's queries is a part of these two.
pub(crate) fn unmerged(cell: CellId) -> Mailbox<Edges> {
    mailbox!("edges").cell(cell.0)
}

/// In order, and with each query's list in one block. A key is a cell and a position.
pub(crate) fn listed(cell: CellId) -> Mailbox<Edges> {
    mailbox!("lists").cell(cell.0)
}

impl Search {
    /// Tells other cells which of their rows are in the lists, so that news can follow those.
    pub(super) fn claim_support(
        &self,
        partition: &Partition,
        home: CellId,
        lists: &Edges,
    ) -> Result<()> {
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
