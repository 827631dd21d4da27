//! Cuts a cell's queries into *slices*, each one task and one output batch, and groups the
//! slices into *waves* that run at once.

use std::ops::Range;

use datafusion::error::Result;
use pknn_kernels::tree::{LEAF, Tree};
use pknn_kernels::{Neighbors, Points};

use super::Search;
use crate::input::Rows;
use crate::lanes::{Counter, Lane, Workspace};

/// Larger waves fall out of cache before they are consumed.
const WAVE_BYTES_PER_THREAD: usize = 2 << 20;
/// Queries between checks for cancellation.
const QUERIES_AT_ONCE: usize = 256;

/// What one neighbour costs on its way out: two ids, and numbers for its place, rank and distance.
fn neighbor_bytes(id_bytes: usize) -> usize {
    2 * id_bytes + 24
}

/// The smallest slice is one leaf, which must fit beside a cell.
pub(super) fn least_workspace(k: usize, id_bytes: usize) -> Workspace {
    Workspace::for_cell(LEAF * k * neighbor_bytes(id_bytes)).max(Workspace::LEAST)
}

pub(super) struct Slicing {
    pub queries_per_slice: usize,
    pub slices_per_wave: usize,
}

impl Slicing {
    pub fn new(lane: &Lane, search: &Search, cell: &Rows) -> Self {
        Self::with_extra(lane, search, cell, 0)
    }

    /// For queries that each hold `extra_bytes` beside their neighbours.
    pub fn with_extra(lane: &Lane, search: &Search, cell: &Rows, extra_bytes: usize) -> Self {
        let query_bytes = search.k * neighbor_bytes(cell.widest_id()) + extra_bytes;
        let wave_bytes = search.workspace.wave_bytes().min(WAVE_BYTES_PER_THREAD * lane.threads());
        let queries = (lane.batch_size() / search.k).min(wave_bytes / lane.threads() / query_bytes);
        let queries_per_slice = (queries / LEAF).max(1) * LEAF;
        let slices_per_wave = (wave_bytes / (queries_per_slice * query_bytes)).max(1);
        Self { queries_per_slice, slices_per_wave }
    }

    /// `runs` are runs of whole leaves, and so are those of each slice.
    pub fn waves(&self, runs: &[Range<usize>]) -> Vec<Vec<Vec<Range<usize>>>> {
        let (mut slices, mut room) = (Vec::new(), 0);
        for mut run in runs.iter().cloned() {
            while !run.is_empty() {
                if room == 0 {
                    slices.push(Vec::new());
                    room = self.queries_per_slice;
                }
                let end = run.end.min(run.start + room);
                room -= end - run.start;
                slices.last_mut().into_iter().for_each(|slice| slice.push(run.start..end));
                run.start = end;
            }
        }
        slices.chunks(self.slices_per_wave).map(<[_]>::to_vec).collect()
    }
}

fn steps(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone()
        .step_by(QUERIES_AT_ONCE)
        .map(move |first| first..rows.end.min(first + QUERIES_AT_ONCE))
}

/// The k nearest other rows of each of a slice's rows, in their own tree.
pub(super) fn search_own(
    lane: &Lane,
    tree: Tree,
    slice: &[Range<usize>],
    k: usize,
) -> Result<Neighbors> {
    let mut found =
        Neighbors::with_capacity(slice.iter().map(Range::len).sum(), k.min(tree.points.len()));
    for rows in slice.iter().cloned().flat_map(steps) {
        lane.check_cancelled()?;
        tree.search_own(rows, k, &mut found);
    }
    lane.count(Counter::DistancesComputed, found.distances_computed as usize);
    Ok(found)
}

/// The k nearest rows of `tree` inside each ball.
pub(super) fn search_balls(
    lane: &Lane,
    tree: Tree,
    centers: Points,
    radii: &[f64],
    k: usize,
) -> Result<Neighbors> {
    let mut found = Neighbors::default();
    for balls in steps(0..centers.len()) {
        lane.check_cancelled()?;
        tree.search(centers.slice(balls.clone()), Some(&radii[balls]), k, &mut found);
    }
    lane.count(Counter::DistancesComputed, found.distances_computed as usize);
    Ok(found)
}
