//! What every lane knows about every cell.

use pknn_kernels::pivots::{CellShape, Surroundings};
use pknn_kernels::{BoundingBox, Points};
use serde::{Deserialize, Serialize};

use super::sizing::weight;
use crate::input::Rows;
use crate::lanes::{LaneId, Mailbox, Topic};

/// A cell's place in the [`Directory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CellId(pub u32);

/// The size and extent of some rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub rows: u64,
    pub weight: u64,
    pub bounds: BoundingBox,
}

impl Contents {
    pub fn of(rows: &Rows) -> Self {
        let count = rows.len() as u64;
        Self {
            rows: count,
            weight: weight(count, rows.bytes() as u64),
            bounds: BoundingBox::around(rows.points()),
        }
    }

    pub fn add_to(self, total: &mut Option<Self>) {
        match total {
            None => *total = Some(self),
            Some(total) => {
                total.rows += self.rows;
                total.weight += self.weight;
                total.bounds.include(&self.bounds);
            }
        }
    }
}

/// Never empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub pivot: u32,
    /// 0, unless the pivot's rows were too many for one cell.
    pub part: u32,
    pub lane: LaneId,
    pub contents: Contents,
}

impl Cell {
    /// Where its rows wait to be indexed.
    pub fn routed(&self) -> Mailbox<Rows> {
        routed(self.pivot).part(self.part)
    }
}

pub(super) fn routed(pivot: u32) -> Mailbox<Rows> {
    Mailbox::new(Topic::Routed).cell(pivot)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Directory {
    pub dims: usize,
    pub(super) pivots: Vec<f64>,
    pub(super) cells: Vec<Cell>,
}

impl Directory {
    pub fn cell(&self, id: CellId) -> &Cell {
        &self.cells[id.0 as usize]
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    pub fn cells_of(&self, lane: LaneId) -> impl Iterator<Item = CellId> {
        (0..).zip(&self.cells).filter(move |(_, cell)| cell.lane == lane).map(|(id, _)| CellId(id))
    }

    pub fn surroundings(&self, home: CellId) -> Surroundings<'_> {
        let pivots = Points::new(&self.pivots, self.dims);
        let shapes = self.cells.iter().map(|cell| CellShape {
            pivot: pivots.row(cell.pivot as usize),
            bounds: &cell.contents.bounds,
        });
        Surroundings::new(&shapes.collect::<Vec<_>>(), home.0 as usize)
    }

    pub(super) fn heaviest(&self) -> u64 {
        self.cells.iter().map(|cell| cell.contents.weight).max().unwrap_or(0)
    }
}
