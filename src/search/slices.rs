//! Cuts queries into *slices*, each one task and one output batch, and groups the slices into
//! *waves* that run at once.
//!
//! Where lists have no fixed length, slices start small and grow. One that outgrows its memory is
//! given up, and cut smaller.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::error::Result;
use pknn_kernels::index::kd_tree::LEAF;

use super::Limits;
use crate::runtime::{Partition, Workspace};

/// Larger waves fall out of cache before they are consumed.
const WAVE_BYTES_PER_THREAD: usize = 2 << 20;
/// For a neighbour's position, rank and distance.
const BYTES_PER_PAIR: usize = 24;
/// The fewest wide rows that a workspace must hold: those being widened, and a block of the scan.
const LEAST_ROWS: usize = 128;

/// Runs of queries.
pub(crate) type Slice = Vec<Range<usize>>;

pub(crate) fn whole(run: Range<usize>) -> Slice {
    Vec::from([run])
}

pub(crate) fn queries_of(slice: &[Range<usize>]) -> impl Iterator<Item = usize> + Clone {
    slice.iter().cloned().flatten()
}

/// The smallest slice of k neighbours each is one leaf, which must fit beside a cell.
pub(crate) fn least_workspace(k: usize, payload_bytes: usize, dims: usize) -> Workspace {
    let for_rows = Workspace(LEAST_ROWS * dims * size_of::<f64>());
    Workspace::for_cell(LEAF * k * (payload_bytes + BYTES_PER_PAIR))
        .max(for_rows)
        .max(Workspace::LEAST)
}

/// What a search holds, in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Costs {
    pub payload_per_pair: usize,
    pub per_query: usize,
    /// Whether each wave opens stored rows, so that waves should be as large as memory allows.
    pub is_wave_costly: bool,
}

/// Takes a query and the most pairs to hold.
pub(crate) type StreamList<'a> = &'a dyn Fn(usize, usize) -> Result<()>;

pub(crate) struct Slicer {
    pending: VecDeque<Range<usize>>,
    queries_per_slice: usize,
    most_queries: usize,
    slices_per_wave: usize,
    /// For each slice.
    most_pairs: usize,
}

impl Slicer {
    pub fn new(
        partition: &Partition,
        workspace: Workspace,
        limits: Limits,
        costs: Costs,
        runs: Slice,
    ) -> Self {
        let (k, pair_bytes) = (limits.k.unwrap_or(1), costs.payload_per_pair + BYTES_PER_PAIR);
        let query_bytes = k * pair_bytes + costs.per_query;
        let wave_bytes = match costs.is_wave_costly {
            true => workspace.chunk_bytes(),
            false => workspace.wave_bytes().min(WAVE_BYTES_PER_THREAD * partition.threads()),
        };
        let queries =
            (partition.batch_size() / k).min(wave_bytes / partition.threads() / query_bytes);
        // Less than a leaf wastes lanes, but a few huge values may leave no room for one.
        let fewest = (workspace.cell_bytes() / query_bytes).clamp(1, LEAF);
        let most_queries = (queries / LEAF * LEAF).max(fewest);
        let slices_per_wave = (wave_bytes / (most_queries * query_bytes)).max(1);
        let bounded = Self {
            pending: runs.into(),
            queries_per_slice: most_queries,
            most_queries,
            slices_per_wave,
            most_pairs: usize::MAX,
        };
        if limits.is_bounded() {
            return bounded;
        }
        if costs.is_wave_costly && limits.k.is_some() {
            let slices_per_wave = slices_per_wave.div_ceil(2);
            let most_pairs = (wave_bytes / slices_per_wave / pair_bytes).max(fewest * k);
            return Self { slices_per_wave, most_pairs, ..bounded };
        }
        let slices_per_wave = slices_per_wave.min(2 * partition.threads());
        let most_pairs = (wave_bytes / slices_per_wave / pair_bytes).max(fewest * k);
        let queries_per_slice = if costs.is_wave_costly { most_queries } else { fewest };
        Self { queries_per_slice, slices_per_wave, most_pairs, ..bounded }
    }

    /// No slice has more `queries`.
    pub fn at_most(mut self, queries: usize) -> Self {
        if self.most_pairs == usize::MAX {
            self.slices_per_wave *= (self.most_queries / queries).max(1);
        }
        self.most_queries = self.most_queries.min(queries);
        self.queries_per_slice = self.queries_per_slice.min(queries);
        self
    }

    /// Passes `consume` the results of `search`, a wave at a time. That gives each slice's number of
    /// pairs and its result, or none if they outgrow the limit that it is given.
    ///
    /// One query's list that is too long by itself goes to `stream`, with that limit. Without it, the
    /// list is held whole.
    pub fn run<T>(
        mut self,
        search: impl Fn(&[Slice], usize) -> Result<Vec<Option<(usize, T)>>>,
        stream: Option<StreamList>,
        mut consume: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let mut consume = |results: Vec<Option<(usize, T)>>| {
            consume(results.into_iter().flatten().map(|(_, result)| result).collect())
        };
        while let Some(wave) = self.next_wave() {
            let results = search(&wave, self.most_pairs)?;
            let too_long = self.review(wave, results.iter().map(|result| Some(result.as_ref()?.0)));
            consume(results)?;
            for query in too_long {
                match stream {
                    Some(stream) => stream(query, self.most_pairs)?,
                    None => consume(search(&[whole(query..query + 1)], usize::MAX)?)?,
                }
            }
        }
        Ok(())
    }

    pub(super) fn next_wave(&mut self) -> Option<Vec<Slice>> {
        let slices = self.slices_per_wave;
        let wave: Vec<_> = std::iter::from_fn(|| self.next_slice()).take(slices).collect();
        (!wave.is_empty()).then_some(wave)
    }

    fn next_slice(&mut self) -> Option<Slice> {
        let (mut slice, mut room) = (Slice::new(), self.queries_per_slice);
        while room > 0
            && let Some(run) = self.pending.pop_front()
        {
            let end = run.end.min(run.start + room);
            if end < run.end {
                self.pending.push_front(end..run.end);
            }
            room -= end - run.start;
            slice.push(run.start..end);
        }
        (!slice.is_empty()).then_some(slice)
    }

    /// Takes the number of pairs that each slice of a wave found, or none if it was given up.
    /// Returns the queries whose lists are too long even for a slice of their own.
    fn review(
        &mut self,
        wave: Vec<Slice>,
        pairs: impl Iterator<Item = Option<usize>>,
    ) -> Vec<usize> {
        let (mut too_long, mut is_roomy) = (Vec::new(), true);
        for (slice, pairs) in wave.into_iter().zip(pairs) {
            is_roomy &= pairs.is_some_and(|pairs| pairs <= self.most_pairs / 4);
            match (pairs, slice.iter().map(Range::len).sum::<usize>()) {
                (Some(_), _) => {}
                (None, 1) => too_long.extend(queries_of(&slice)),
                (None, queries) => {
                    self.queries_per_slice =
                        self.queries_per_slice.min(1 << (queries / 4).max(1).ilog2());
                    slice.into_iter().rev().for_each(|run| self.pending.push_front(run));
                }
            }
        }
        if is_roomy {
            self.queries_per_slice = self.most_queries.min(2 * self.queries_per_slice);
        }
        too_long
    }
}
