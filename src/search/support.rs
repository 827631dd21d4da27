//! Answers bounds and areas with support rows, sent once to each cell that asked.

use std::collections::BTreeMap;

use arrow::array::{BooleanBufferBuilder, UInt32Array};

use datafusion::error::Result;
use pknn_kernels::Neighbors;
use pknn_kernels::partition::{SupportArea, Supported};
use serde::{Deserialize, Serialize};

use super::handover::{Bounds, bounds, open_leaves};
use super::slices::{Costs, Slice, Slicer, queries_of, whole};
use super::{Request, Search};
use crate::cells::{CellId, IndexedRows};
use crate::input::Rows;
use crate::lanes::{Block, Counter, Lane, Mailbox, Step, Topic};

/// Other cells' rows that may be neighbours of the queries of `cell`.
pub(crate) fn support(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::Support).cell(cell.0)
}

/// The positions of the rows that `cell` has sent; each cell that got some is a part.
fn sent(cell: CellId) -> Mailbox<UInt32Array> {
    Mailbox::new(Topic::SentSupport).cell(cell.0)
}

impl Search {
    /// Sends each cell that got support rows from `home` what `news` has to say of those rows.
    pub fn follow_support<B: Block>(
        &self,
        lane: &Lane,
        home: CellId,
        to: fn(CellId) -> Mailbox<B>,
        news: impl Fn(&[u32]) -> Result<Option<B>>,
    ) -> Result<()> {
        for asker in lane.parts(sent(home)).into_iter().map(CellId) {
            for rows in lane.read(sent(home).part(asker.0)) {
                if let Some(news) = news(rows?.values())? {
                    lane.send(self.directory.cell(asker).lane, to(asker), &news)?;
                }
            }
        }
        Ok(())
    }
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
            let candidates = self.candidates(lane, home, rows.len())?;
            let rows_per_message =
                (workspace.wave_bytes() / rows.bytes().div_ceil(rows.len().max(1)).max(1)).max(1);
            for (asker, area) in askers {
                let mut wanted = BooleanBufferBuilder::new(rows.len());
                wanted.append_n(rows.len(), false);
                if let Some(area) = area {
                    lane.compute(|| Ok(self.inside(&rows, &candidates, &area)))?
                        .into_iter()
                        .for_each(|row| wanted.set_bit(row, true));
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
                    if self.search.remembers_support {
                        lane.keep(sent(home).part(asker.0), &members.to_vec().into())?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl SendSupport {
    /// The rows that may be another cell's neighbours. In a radius self-join that is mutual, so they
    /// are among those that have a neighbour elsewhere.
    fn candidates(&self, lane: &Lane, home: CellId, rows: usize) -> Result<Slice> {
        if !self.search.is_self_join || self.search.limits.k.is_some() {
            return Ok(whole(0..rows));
        }
        let [open, _] = lane.read_all(open_leaves(home))?.runs(rows);
        Ok(open)
    }

    fn inside(&self, rows: &Rows, candidates: &Slice, area: &Supported) -> Vec<usize> {
        let (stored, mut scratch) = (rows.places.stored(self.search.directory.metric), Vec::new());
        queries_of(candidates).filter(|&row| area.holds(stored.row(row, &mut scratch))).collect()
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
