//! Each shard searches its cells, and sends the edges to the cells of their queries.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::UInt32Type;
use datafusion::error::Result;
use pknn_kernels::approximate::overlap::{Members, Shard, Shortlisted};
use pknn_kernels::density::{FIRST_LINKS, UnionFind};
use pknn_kernels::{Base, InstructionSet, Kernel, Metric, Neighbors};
use serde::{Deserialize, Serialize};

use super::copies::{Copies, asking, held};
use crate::rows::{Payload, Rows};
use crate::runtime::{Buckets, Mailbox, Partition, Step, mailbox};
use crate::search::lists::{Edges, unmerged};
use crate::search::locations::cell_and_position;
use crate::search::{
    Arranged, Costs, DISTANCES_COMPUTED, IndexedRows, Limits, Pairs, Request, Search, Slice,
    Slicer, queries_of, whole,
};

/// Of a shard that is too large to search at once, and of its queries.
const PIECES: Mailbox<Copies> = mailbox!("pieces");
const QUERY_PIECES: Mailbox<Copies> = mailbox!("query pieces");
/// Beside its payload.
const BYTES_PER_EDGE: usize = 40;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SearchShards {
    pub(super) search: Search,
    pub(super) shards: Buckets,
    pub(super) piece_bytes: usize,
    pub(super) core_size: Option<usize>,
}

impl Step for SearchShards {
    const NAME: &str = "SearchShardsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        partition.for_each_cell(
            |owner| self.shards.owned_by(owner).collect(),
            |partition, shard| {
                let mut pieces = partition.drain_chunks(held(shard), self.piece_bytes);
                let queries =
                    partition.drain_chunks(asking(shard), self.search.workspace.cell_bytes());
                let Some(first) = pieces.next().transpose()? else {
                    partition.discard(asking(shard));
                    return Ok(());
                };
                if !partition.holds(held(shard)) {
                    return self.search_piece(partition, &first, queries);
                }
                [Ok(first)]
                    .into_iter()
                    .chain(pieces)
                    .try_for_each(|piece| partition.keep(PIECES, &piece?))?;
                queries.into_iter().try_for_each(|piece| partition.keep(QUERY_PIECES, &piece?))?;
                for (own, piece) in partition.read(PIECES).enumerate() {
                    let others =
                        partition.read(PIECES).take_while(|_| self.search.is_self_join).enumerate();
                    let others = others.filter(|it| it.0 != own).map(|it| it.1);
                    self.search_piece(
                        partition,
                        &piece?,
                        others.chain(partition.read(QUERY_PIECES)),
                    )?;
                }
                partition.discard(PIECES);
                partition.discard(QUERY_PIECES);
                Ok(())
            },
        )
    }
}

impl SearchShards {
    fn metric(&self) -> Metric {
        self.search.directory.metric
    }

    fn search_piece(
        &self,
        partition: &Partition,
        held: &Copies,
        others: impl Iterator<Item = Result<Copies>>,
    ) -> Result<()> {
        let (coordinates, mut numbers) = (&held.rows.coordinates, HashMap::new());
        let number = |row| {
            let next = numbers.len() as u32;
            *numbers.entry(coordinates.key(row)).or_insert(next)
        };
        let groups = if coordinates.is_grouped() {
            (0..coordinates.len()).map(number).collect()
        } else {
            vec![0; coordinates.len()]
        };
        let shard = partition.compute(|| Ok(Shard::new(self.members(held, &groups))))?;
        if self.search.is_self_join {
            let k = self.core_size.map(|size| size.max(FIRST_LINKS)).or(self.search.limits.k);
            let mut meeting =
                Meeting::new(self, partition, (held, held), Limits { k, ..self.search.limits });
            meeting.crowds = self
                .core_size
                .map(|_| Crowds { is_crowded: vec![false; groups.len()], pairs: Vec::new() });
            meeting.search(&shard, None)?;
        }
        for asking in others {
            let asking = asking?;
            let coordinates = &asking.rows.coordinates;
            let number = |row| {
                if coordinates.is_grouped() {
                    numbers.get(coordinates.key(row)).copied().unwrap_or(u32::MAX)
                } else {
                    0
                }
            };
            let groups = Vec::from_iter((0..coordinates.len()).map(number));
            Meeting::new(self, partition, (held, &asking), self.search.limits)
                .search(&shard, Some(self.members(&asking, &groups)))?;
        }
        Ok(())
    }

    fn members<'a>(&self, copies: &'a Copies, groups: &'a [u32]) -> Members<'a> {
        Members {
            rows: copies.rows.coordinates.stored(self.metric()),
            groups,
            labels: &copies.labels,
        }
    }
}

/// The rows whose lists were cut short, and so are cores. All the pairs of any other row are listed, so
/// it takes only a spanning forest of these to keep every chain of cores.
struct Crowds {
    is_crowded: Vec<bool>,
    /// Those of their lists.
    pairs: Vec<(u32, u32)>,
}

/// Some queries' search of a piece.
struct Meeting<'a> {
    step: &'a SearchShards,
    partition: &'a Partition<'a>,
    held: &'a Copies,
    asking: &'a Copies,
    limits: Limits,
    crowds: Option<Crowds>,
    /// Edges that wait to be sent: a query, a row and their distance.
    edges: Vec<(u32, u32, f64)>,
    most_edges: usize,
}

impl<'a> Meeting<'a> {
    fn new(
        step: &'a SearchShards,
        partition: &'a Partition,
        (held, asking): (&'a Copies, &'a Copies),
        limits: Limits,
    ) -> Self {
        let most_edges =
            step.search.workspace.wave_bytes() / (BYTES_PER_EDGE + held.rows.payload.widest());
        Self {
            step,
            partition,
            held,
            asking,
            limits,
            crowds: None,
            edges: Vec::new(),
            most_edges: most_edges.clamp(1, 1 << 18),
        }
    }

    fn search(mut self, shard: &Shard, queries: Option<Members>) -> Result<()> {
        let (partition, limits) = (self.partition, self.limits);
        let wanted =
            (limits.k.unwrap_or(usize::MAX), self.step.metric().reach(limits.max_distance));
        let most_bytes = self.step.search.workspace.cell_bytes().max(self.held.rows.bytes() / 2);
        let is_cancelled = &|| partition.check_cancelled().is_err();
        let shortlisted =
            partition.compute(|| Ok(shard.shortlist(queries, wanted, most_bytes, is_cancelled)))?;
        partition.count(DISTANCES_COMPUTED, shortlisted.products());
        let has_overflowed = self.measure(&shortlisted)?;
        for (rows, asking) in shortlisted.leftovers(|query| has_overflowed[query as usize]) {
            self.search_cell(rows, asking, queries.is_none())?;
        }
        drop(shortlisted);
        if let Some(crowds) = self.crowds.take() {
            self.link(shard, crowds)?;
        }
        self.flush()
    }

    /// Runs `search` on slices of some `runs`, and adds its lists for the queries that `query_at` gives.
    fn for_slices(
        &mut self,
        runs: Slice,
        query_at: impl Fn(usize) -> u32 + Sync,
        search: impl Fn(&[Range<usize>], usize) -> Result<Option<Neighbors>> + Sync,
    ) -> Result<()> {
        let partition = self.partition;
        let search = |slice: &Slice, most_pairs| {
            let queries = Vec::from_iter(queries_of(slice).map(&query_at));
            Ok(search(slice, most_pairs)?.map(|found| (found.rows.len(), (queries, found))))
        };
        Slicer::new(partition, self.step.search.workspace, self.limits, Costs::default(), runs).run(
            |wave, most_pairs| {
                partition.compute_each(wave.iter().collect(), |slice| search(slice, most_pairs))
            },
            None,
            |wave| wave.iter().try_for_each(|(queries, found)| self.add(queries, found)),
        )
    }

    /// Measures the shortlists. Returns whether each query must search its cells one by one instead.
    fn measure(&mut self, shortlisted: &Shortlisted) -> Result<Vec<bool>> {
        let (Rows { coordinates, payload }, metric, limits) =
            (&self.held.rows, self.step.metric(), self.limits);
        let ids = payload.id_order(payload)?;
        let base = Base {
            rows: coordinates.stored(metric),
            ids: &ids,
            metric,
            instructions: InstructionSet::best(),
        };
        let (order, has_overflowed) =
            (shortlisted.order(), parking_lot::Mutex::new(vec![false; self.asking.keys.len()]));
        self.for_slices(
            whole(0..order.len()),
            |at| order[at],
            |slice, most_pairs| {
                let (queries, mut found) =
                    (Vec::from_iter(queries_of(slice).map(|at| order[at])), Neighbors::default());
                let mut unfinished = shortlisted.measure(
                    base,
                    &queries,
                    limits.max_distance,
                    limits.wanted(most_pairs),
                    &mut found,
                );
                let ends_at_zero = |list: &Range<usize>| {
                    limits.passes_zero
                        && Some(list.len()) >= limits.k
                        && found.distances[list.end - 1] == 0.0
                };
                unfinished.extend(
                    queries
                        .iter()
                        .zip(found.lists())
                        .filter(|it| ends_at_zero(&it.1))
                        .map(|it| it.0),
                );
                let mut has_overflowed = has_overflowed.lock();
                unfinished.into_iter().for_each(|query| has_overflowed[query as usize] = true);
                Ok((found.rows.len() <= most_pairs).then_some(found))
            },
        )?;
        Ok(has_overflowed.into_inner())
    }

    /// An index of some of the piece's `rows`, and the row at each of its positions.
    fn index(&self, rows: Vec<u32>) -> Result<(IndexedRows, Vec<u32>)> {
        let (all, rows, metric) = (&self.held.rows, UInt32Array::from(rows), self.step.metric());
        let (coordinates, Payload(mut payload)) =
            (all.coordinates.take(&rows)?, all.payload.leading(1).take(&rows)?);
        payload.push(Arc::new(rows));
        let rows = Rows { coordinates, payload: Payload(payload) };
        let cell = self
            .partition
            .compute(|| IndexedRows::open(Arranged::new(rows, metric, Kernel::Blocks)?, metric))?;
        let numbers = cell.rows().payload.0[1].as_primitive::<UInt32Type>().values().to_vec();
        Ok((cell, numbers))
    }

    /// `queries` are rising.
    fn search_cell(&mut self, rows: &[u32], queries: Vec<u32>, is_own: bool) -> Result<()> {
        let ((cell, numbers), queries) = (self.index(rows.to_vec())?, UInt32Array::from(queries));
        let (partition, limits) = (self.partition, self.limits);
        let apart;
        let (coordinates, asking, runs) = if is_own {
            let is_asking = |at: &usize| queries.values().binary_search(&numbers[*at]).is_ok();
            let positions = Vec::from_iter((0..numbers.len()).filter(is_asking));
            let runs = positions.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
            (&cell.rows().coordinates, &numbers[..], runs.collect())
        } else {
            apart = self.asking.rows.coordinates.take(&queries)?;
            (&apart, &queries.values()[..], whole(0..queries.len()))
        };
        self.for_slices(
            runs,
            |at| asking[at],
            |slice, most_pairs| {
                let mut found = Request {
                    coordinates,
                    slice,
                    radii: None,
                    is_own,
                    limits,
                    most_pairs,
                    conditioned: None,
                }
                .search(partition, &cell)?;
                found
                    .iter_mut()
                    .flat_map(|found| &mut found.rows)
                    .for_each(|row| *row = numbers[*row as usize]);
                Ok(found)
            },
        )
    }

    /// Adds the spanning forest. Both ends of its edges are cores, so their distances do not matter.
    fn link(&mut self, shard: &Shard, Crowds { is_crowded, pairs }: Crowds) -> Result<()> {
        let (union_find, eps) = (UnionFind::new(is_crowded.len()), self.limits.max_distance);
        for (query, row) in pairs.into_iter().filter(|&(_, row)| is_crowded[row as usize]) {
            union_find.join(query, row);
        }
        for rows in shard.cells() {
            let rows = Vec::from_iter(rows.iter().copied().filter(|&row| is_crowded[row as usize]));
            if rows.iter().any(|&row| union_find.root(row) != union_find.root(rows[0])) {
                let (cell, numbers) = self.index(rows)?;
                cell.link(self.partition, eps, &union_find, &numbers, None)?;
            }
        }
        let links = (0..is_crowded.len() as u32).map(|row| (row, union_find.root(row), eps));
        links.filter(|(row, root, _)| row != root).try_for_each(|edge| self.push(edge))
    }

    fn add(&mut self, queries: &[u32], found: &Neighbors) -> Result<()> {
        for (&query, list) in queries.iter().zip(found.lists()) {
            if let Some(crowds) = self.crowds.as_mut().filter(|_| Some(list.len()) >= self.limits.k)
            {
                crowds.is_crowded[query as usize] = true;
                crowds.pairs.extend(
                    found.rows[list.clone()].iter().take(FIRST_LINKS).map(|&row| (query, row)),
                );
            }
            list.into_iter()
                .try_for_each(|at| self.push((query, found.rows[at], found.distances[at])))?;
        }
        Ok(())
    }

    fn push(&mut self, edge: (u32, u32, f64)) -> Result<()> {
        self.edges.push(edge);
        if self.edges.len() < self.most_edges { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let (asking, held, mut by_origin) = (self.asking, self.held, BTreeMap::<_, Vec<_>>::new());
        for list in self.edges.chunk_by(|a, b| a.0 == b.0) {
            let query = list[0].0 as usize;
            by_origin
                .entry((cell_and_position(asking.keys[query]).0, asking.chunks[query]))
                .or_default()
                .push(list);
        }
        for ((cell, chunk), lists) in by_origin {
            let edges = lists.concat();
            let (rows, distances) = edges.iter().map(|&(_, row, distance)| (row, distance)).unzip();
            let edges = Edges {
                queries: edges
                    .iter()
                    .map(|edge| cell_and_position(asking.keys[edge.0 as usize]).1 as u32)
                    .collect(),
                keys: edges.iter().map(|edge| held.keys[edge.1 as usize]).collect(),
                pairs: Pairs::new(distances, rows, &held.rows.payload)?,
            };
            self.partition.send(
                self.step.search.directory.cell(cell).partition,
                unmerged(cell).part(chunk),
                &edges,
            )?;
        }
        self.edges.clear();
        Ok(())
    }
}
