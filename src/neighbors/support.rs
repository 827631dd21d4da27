//! Answers bounds with support rows: a cell's k nearest rows inside each, sent once to each cell
//! that asked.

use arrow::array::BooleanBufferBuilder;
use datafusion::error::Result;
use pknn_kernels::Points;
use serde::{Deserialize, Serialize};

use super::initial::bounds;
use super::slices::{Slicing, search_balls};
use super::{Search, indexed};
use crate::cells::{CellId, IndexedRows};
use crate::input::Rows;
use crate::lanes::{Counter, Lane, Mailbox, Step, Topic};

/// Other cells' rows that may be neighbours of the rows of `cell`.
pub(super) fn support(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::Support).cell(cell.0)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Support(pub(super) Search);

impl Step for Support {
    const NAME: &str = "SupportExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let Search { directory, workspace, .. } = &self.0;
        for home in directory.cells_of(lane.id) {
            let askers = lane.parts(bounds(home));
            if askers.is_empty() {
                continue;
            }
            let rows = lane.read_all(indexed(home))?;
            let cell = lane.compute(|| IndexedRows::reopen(rows))?;
            let rows_per_message =
                (workspace.wave_bytes() / cell.rows.bytes().div_ceil(cell.rows.len())).max(1);
            let slicing = Slicing::new(lane, &self.0, &cell.rows);
            for asker in askers.into_iter().map(CellId) {
                let rows = self.rows_wanted(lane, &cell, &slicing, home, asker)?;
                lane.count(Counter::SupportRows, rows.len());
                for rows in rows.chunks(rows_per_message) {
                    lane.send(
                        directory.cell(asker).lane,
                        support(asker),
                        &cell.rows.take(rows.to_vec())?,
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl Support {
    fn rows_wanted(
        &self,
        lane: &Lane,
        cell: &IndexedRows,
        slicing: &Slicing,
        home: CellId,
        asker: CellId,
    ) -> Result<Vec<u32>> {
        let Search { k, directory, workspace } = &self.0;
        let Slicing { queries_per_slice, slices_per_wave } = *slicing;
        let mut wanted = BooleanBufferBuilder::new(cell.rows.len());
        wanted.append_n(cell.rows.len(), false);
        for chunk in lane.drain_chunks(bounds(home).part(asker.0), workspace.chunk_bytes()) {
            let chunk = chunk?;
            let slices = chunk
                .centers
                .chunks(queries_per_slice * directory.dims)
                .zip(chunk.radii.chunks(queries_per_slice));
            for wave in slices.collect::<Vec<_>>().chunks(slices_per_wave) {
                let found = lane.compute_each(wave.to_vec(), |(centers, radii)| {
                    search_balls(lane, cell.tree(), Points::new(centers, directory.dims), radii, *k)
                })?;
                found
                    .iter()
                    .flat_map(|found| &found.rows)
                    .for_each(|&row| wanted.set_bit(row as usize, true));
            }
        }
        Ok(wanted.finish().set_indices_u32().collect())
    }
}
