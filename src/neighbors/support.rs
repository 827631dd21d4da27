//! Answers bounds and areas with support rows, sent once to each cell that asked.

use std::collections::BTreeMap;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use pknn_kernels::Neighbors;
use pknn_kernels::pivots::{SupportArea, Supported};
use serde::{Deserialize, Serialize};

use super::handover::{Bounds, bounds};
use super::search::{Request, Search};
use super::slices::{Costs, Slicer, queries_of, whole};
use crate::cells::{CellId, IndexedRows};
use crate::input::Rows;
use crate::lanes::{Counter, Lane, Mailbox, Step, Topic};

/// Other cells' rows that may be neighbours of the queries of `cell`.
pub(super) fn support(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::Support).cell(cell.0)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SendSupport {
    pub(super) search: Search,
    /// For each cell.
    pub(super) areas: Vec<Option<SupportArea>>,
    /// Whether every query is in the cell of its nearest pivot.
    pub(super) is_fenced: bool,
}

impl Step for SendSupport {
    const NAME: &str = "SupportExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let Search { directory, workspace, .. } = &self.search;
        for home in directory.cells_of(lane.id) {
            let surroundings = directory.surroundings(home);
            let mut askers: BTreeMap<_, _> =
                lane.parts(bounds(home)).into_iter().map(|asker| (asker, None)).collect();
            askers.extend(
                surroundings
                    .supported(&self.areas, self.is_fenced)
                    .map(|area| (area.number(), Some(area))),
            );
            if askers.is_empty() {
                continue;
            }
            let cell = self.search.read_cell(lane, home)?;
            let rows = Rows {
                labels: cell.rows().labels.leading(self.search.neighbor_labels),
                ..cell.rows().clone()
            };
            let rows_per_message =
                (workspace.wave_bytes() / rows.bytes().div_ceil(rows.len())).max(1);
            for (asker, area) in askers {
                let mut wanted = BooleanBufferBuilder::new(rows.len());
                match area {
                    Some(area) => {
                        wanted.append_buffer(&lane.compute(|| Ok(self.inside(&rows, &area)))?)
                    }
                    None => wanted.append_n(rows.len(), false),
                }
                for balls in lane.drain_chunks(bounds(home).part(asker), workspace.chunk_bytes()) {
                    self.mark_nearest(lane, &cell, &balls?, &mut wanted)?;
                }
                let (wanted, asker): (Vec<_>, _) =
                    (wanted.finish().set_indices_u32().collect(), CellId(asker));
                lane.count(Counter::SupportRows, wanted.len());
                for members in wanted.chunks(rows_per_message) {
                    lane.send(
                        directory.cell(asker).lane,
                        support(asker),
                        &rows.take(members.to_vec())?,
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl SendSupport {
    fn inside(&self, rows: &Rows, area: &Supported) -> BooleanBuffer {
        let (stored, mut scratch) = (rows.places.stored(self.search.directory.metric), Vec::new());
        BooleanBuffer::collect_bool(rows.len(), |row| area.holds(stored.row(row, &mut scratch)))
    }

    fn mark_nearest(
        &self,
        lane: &Lane,
        cell: &IndexedRows,
        balls: &Bounds,
        wanted: &mut BooleanBufferBuilder,
    ) -> Result<()> {
        let Search { limits, workspace, .. } = self.search;
        let all = whole(0..balls.radii.len());
        let mut slicer = Slicer::new(lane, workspace, limits, Costs::default(), all);
        let search = |slice: &[_], most_pairs| {
            let radii: Vec<_> = queries_of(slice).map(|ball| balls.radii[ball]).collect();
            Request {
                radii: Some(&radii),
                most_pairs,
                ..self.search.request(&balls.centers, slice)
            }
            .search(lane, cell)
        };
        let mut mark = |found: &Neighbors| {
            found.rows.iter().for_each(|&row| wanted.set_bit(row as usize, true))
        };
        while let Some(wave) = slicer.next_wave() {
            let found =
                lane.compute_each(wave.clone(), |slice| search(&slice, slicer.most_pairs))?;
            found.iter().flatten().for_each(&mut mark);
            for ball in
                slicer.review(wave, found.iter().map(|found| Some(found.as_ref()?.rows.len())))
            {
                lane.compute(|| search(&whole(ball..ball + 1), usize::MAX))?
                    .iter()
                    .for_each(&mut mark);
            }
        }
        Ok(())
    }
}
