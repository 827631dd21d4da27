//! Indexes each cell, searches the rows on its border, and sends their bounds.
//!
//! Interior rows wait until they are emitted, so their results are never held.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::pivots::Surroundings;
use serde::{Deserialize, Serialize};

use super::found::Found;
use super::slices::{Slicing, search_own};
use super::{Search, indexed};
use crate::cells::{CellId, IndexedRows};
use crate::lanes::{Block, Columns, Counter, Lane, Mailbox, Step, Topic};

/// What noting one crossed cell costs; a bound may cross them all.
const CROSSING_BYTES: usize = 20;

/// What the border rows of `cell` have found.
pub(super) fn border(cell: CellId) -> Mailbox<Found> {
    Mailbox::new(Topic::Border).cell(cell.0)
}

/// The bounds that cross `cell`; each sending cell is a part.
pub(super) fn bounds(cell: CellId) -> Mailbox<Bounds> {
    Mailbox::new(Topic::Bounds).cell(cell.0)
}

/// Balls outside of which no row can be a neighbour of their centres.
pub(super) struct Bounds {
    pub centers: ScalarBuffer<f64>,
    pub radii: ScalarBuffer<f64>,
}

impl Block for Bounds {
    fn columns(&self) -> Vec<ArrayRef> {
        [&self.centers, &self.radii]
            .map(|values| Arc::new(Float64Array::new(values.clone(), None)) as ArrayRef)
            .into()
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            centers: columns.values::<Float64Type>()?,
            radii: columns.values::<Float64Type>()?,
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct InitialSearch(pub(super) Search);

impl Step for InitialSearch {
    const NAME: &str = "InitialSearchExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        self.0.directory.cells_of(lane.id).try_for_each(|cell| self.search_cell(lane, cell))
    }
}

impl InitialSearch {
    fn search_cell(&self, lane: &Lane, home: CellId) -> Result<()> {
        let Search { k, directory, .. } = &self.0;
        let rows = lane.take_all(directory.cell(home).routed())?;
        let surroundings = directory.surroundings(home);
        let (cell, runs) = lane.compute(|| {
            let cell = IndexedRows::build(rows)?;
            let runs = surroundings.border(cell.tree().boxes, *k);
            Ok((cell, runs))
        })?;

        let mut unfinished = 0;
        let slicing =
            Slicing::with_extra(lane, &self.0, &cell.rows, directory.cell_count() * CROSSING_BYTES);
        for wave in slicing.waves(&runs) {
            let searched = lane.compute_each(wave, |slice| {
                self.search_slice(lane, &cell, &surroundings, &slice)
            })?;
            let mut crossings: BTreeMap<CellId, (Vec<u32>, Vec<f64>)> = BTreeMap::new();
            for (found, slice_crossings) in searched {
                unfinished += found.unfinished.len();
                lane.keep(border(home), &found)?;
                for (other, position) in slice_crossings {
                    let (rows, radii) = crossings.entry(other).or_default();
                    rows.push(found.queries[position as usize]);
                    radii.push(found.k_distance(position as usize, *k));
                }
            }
            for (other, (rows, radii)) in crossings {
                lane.count(Counter::BoundsSent, rows.len());
                let block =
                    Bounds { centers: cell.rows.points().take(&rows).into(), radii: radii.into() };
                lane.send(directory.cell(other).lane, bounds(other).part(home.0), &block)?;
            }
        }
        lane.count(Counter::Cells, 1);
        lane.count(Counter::EarlyRows, cell.rows.len() - unfinished);
        lane.keep(indexed(home), &cell.rows)
    }

    /// Also returns each cell that a query's bound crosses, with the query's position.
    fn search_slice(
        &self,
        lane: &Lane,
        cell: &IndexedRows,
        surroundings: &Surroundings,
        slice: &[Range<usize>],
    ) -> Result<(Found, Vec<(CellId, u32)>)> {
        let (k, tree) = (self.0.k, cell.tree());
        let mut found = Found::new(slice, search_own(lane, tree, slice, k)?, &cell.rows.ids)?;
        let (mut unfinished, mut crossings) = (Vec::new(), Vec::new());
        let (mut previous, mut crosses) = (None, false);
        for (position, &row) in (0..).zip(found.queries.iter()) {
            let center = tree.points.row(row as usize);
            // Copies of a location have the same bound, so one is sent for a run of them.
            if previous.replace(center) != Some(center) {
                let before = crossings.len();
                let crossed = surroundings.crossed(center, found.k_distance(position as usize, k));
                crossings.extend(crossed.map(|other| (CellId(other as u32), position)));
                crosses = crossings.len() > before;
            }
            if crosses {
                unfinished.push(position);
            }
        }
        found.unfinished = unfinished.into();
        Ok((found, crossings))
    }
}
