//! Completes the border rows from the support rows, searches the interior, and emits both.

use std::ops::Range;

use datafusion::error::Result;
use pknn_kernels::Points;
use pknn_kernels::tree::LEAF;
use serde::{Deserialize, Serialize};

use super::found::Found;
use super::initial::border;
use super::slices::{Slicing, search_balls, search_own};
use super::support::support;
use super::{Search, indexed};
use crate::cells::{CellId, IndexedRows};
use crate::lanes::{Lane, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SupplementalSearch {
    pub(super) search: Search,
    pub(super) columns: Vec<usize>,
}

impl Step for SupplementalSearch {
    const NAME: &str = "SupplementalSearchExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let (k, schema) = (self.search.k, lane.result_schema());
        for home in self.search.directory.cells_of(lane.id) {
            let rows = lane.take_all(indexed(home))?;
            let cell = lane.compute(|| IndexedRows::reopen(rows))?;
            let slicing = Slicing::new(lane, &self.search, &cell.rows);
            let interior = self.emit_border(lane, home, &cell, slicing.slices_per_wave)?;
            for wave in slicing.waves(&interior) {
                lane.emit(lane.compute_each(wave, |slice| {
                    let found = Found::new(
                        &slice,
                        search_own(lane, cell.tree(), &slice, k)?,
                        &cell.rows.ids,
                    )?;
                    found.to_batch(&cell.rows.ids, &self.columns, &schema)
                })?)?;
            }
        }
        Ok(())
    }
}

impl SupplementalSearch {
    /// Returns the runs of leaves that were not on the border.
    ///
    /// Support rows can outnumber the cell's own, so the border passes through them a chunk at a time.
    fn emit_border(
        &self,
        lane: &Lane,
        home: CellId,
        cell: &IndexedRows,
        slices_per_wave: usize,
    ) -> Result<Vec<Range<usize>>> {
        let schema = lane.result_schema();
        let mut is_interior = vec![true; cell.rows.len().div_ceil(LEAF)];
        let mut chunks =
            lane.drain_chunks(support(home), self.search.workspace.chunk_bytes() / 2).peekable();
        for pass in 0.. {
            let support =
                chunks.next().map(|rows| lane.compute(|| IndexedRows::build(rows?))).transpose()?;
            let is_last = chunks.peek().is_none();
            let mut slices = lane.drain(border(home).part(pass)).peekable();
            while slices.peek().is_some() {
                let wave = slices.by_ref().take(slices_per_wave).collect::<Result<Vec<_>>>()?;
                wave.iter()
                    .flat_map(|found| found.queries.iter())
                    .for_each(|&row| is_interior[row as usize / LEAF] = false);
                let improve = |found| self.improve(lane, found, cell, support.as_ref());
                if is_last {
                    lane.emit(lane.compute_each(wave, |found| {
                        improve(found)?.to_batch(&cell.rows.ids, &self.columns, &schema)
                    })?)?;
                } else {
                    lane.compute_each(wave, improve)?
                        .iter()
                        .try_for_each(|found| lane.keep(border(home).part(pass + 1), found))?;
                }
            }
            if is_last {
                break;
            }
        }

        let (mut interior, mut start) = (Vec::new(), 0);
        for leaves in is_interior.chunk_by(|a, b| a == b) {
            let end = cell.rows.len().min(start + leaves.len() * LEAF);
            if leaves[0] {
                interior.push(start..end);
            }
            start = end;
        }
        Ok(interior)
    }

    fn improve(
        &self,
        lane: &Lane,
        found: Found,
        cell: &IndexedRows,
        support: Option<&IndexedRows>,
    ) -> Result<Found> {
        let Some(support) = support else { return Ok(found) };
        let (k, points) = (self.search.k, cell.rows.points());
        let unfinished = found.unfinished.iter().map(|&position| position as usize);
        let (rows, radii): (Vec<u32>, Vec<f64>) =
            unfinished.map(|at| (found.queries[at], found.k_distance(at, k))).unzip();
        let more = search_balls(
            lane,
            support.tree(),
            Points::new(&points.take(&rows), points.dims()),
            &radii,
            k,
        )?;
        found.merge(&more, &support.rows.ids, k)
    }
}
