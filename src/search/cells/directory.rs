//! What every partition knows about every cell.

use std::cmp::Reverse;
use std::ops::Range;

use datafusion::error::Result;
use pknn_kernels::partition::{CellShape, Surroundings};
use pknn_kernels::{BoundingBox, Kernel, Metric, Points, Stored};
use serde::{Deserialize, Serialize};

use super::pivot_map::PivotMap;
use crate::rows::Rows;
use crate::runtime::{Mailbox, Partition, PartitionId, mailbox};

/// A cell's place in the [`Directory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CellId(pub u32);

/// The size and extent of some rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub rows: u64,
    pub weight: u64,
    pub bounds: BoundingBox,
}

impl Contents {
    pub fn of(rows: &Rows, metric: Metric) -> Self {
        let mut bounds = BoundingBox::around(Points::new(&[], rows.coordinates.dims()));
        rows.coordinates.for_each_piece(metric, |points| bounds.enclose(points));
        rows.coordinates
            .shapes(metric)
            .packed()
            .for_each(|shape| bounds.enclose_corners(shape.corners()));
        Self { rows: rows.len() as u64, weight: rows.weight(), bounds }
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
    /// Then the nearest to its rows of the pivots that those were cut by.
    pub part_pivot: Vec<f64>,
    pub partition: PartitionId,
    pub contents: Contents,
}

impl Cell {
    /// Where its rows wait to be indexed.
    pub fn routed(&self) -> Mailbox<Rows> {
        routed(self.pivot).part(self.part)
    }
}

pub(super) fn routed(pivot: u32) -> Mailbox<Rows> {
    mailbox!("routed").cell(pivot)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Directory {
    pub metric: Metric,
    pub kernel: Kernel,
    pub(super) pivot_map: PivotMap,
    /// By pivot.
    pub(super) cells: Vec<Cell>,
}

impl Directory {
    /// Lengths are trusted to this share.
    pub const MARGIN: f64 = 1e-9;

    /// A length that a ball of this `radius` stays within, whatever the rounding.
    pub fn trusted_reach(&self, radius: f64) -> f64 {
        self.metric.reach(radius) * (1.0 + Self::MARGIN) + 1e-140
    }

    pub fn cell(&self, id: CellId) -> &Cell {
        &self.cells[id.0 as usize]
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = CellId> + use<> {
        (0..self.cells.len() as u32).map(CellId)
    }

    /// As [`Partition::for_each_cell`]. The heaviest come first, so that the last are soon done.
    pub fn for_each_cell(
        &self,
        partition: &Partition,
        visit: impl FnMut(&Partition, CellId) -> Result<()>,
    ) -> Result<()> {
        let cells_of = |owner| {
            let mut own: Vec<_> =
                self.ids().filter(|&id| self.cell(id).partition == owner).collect();
            own.sort_by_key(|&id| Reverse(self.cell(id).contents.weight));
            own
        };
        partition.for_each_cell(cells_of, visit)
    }

    pub(super) fn cells_around(
        &self,
        pivots: Range<u32>,
    ) -> impl Iterator<Item = CellId> + Clone + use<> {
        let first = |pivot| self.cells.partition_point(|cell| cell.pivot < pivot) as u32;
        (first(pivots.start)..first(pivots.end)).map(CellId)
    }

    /// The other cells of the same region.
    pub fn companions(&self, home: CellId) -> impl Iterator<Item = CellId> + use<> {
        self.cells_around(self.pivot_map.companions(self.cell(home).pivot))
            .filter(move |&id| id != home)
    }

    /// The shapes of its [`companions`](Self::companions).
    pub fn surroundings(&self, home: CellId) -> Surroundings<'_> {
        let pivot = |id| self.pivot_map.pivots().row(self.cell(id).pivot as usize);
        let shapes = self.companions(home).map(|id| CellShape {
            number: id.0,
            pivot: pivot(id),
            bounds: &self.cell(id).contents.bounds,
        });
        Surroundings::new(self.metric, pivot(home), shapes)
    }

    /// For each of a cell's `rows`, a distance that no row of another cell is nearer than.
    pub fn clearances(&self, home: CellId, rows: Stored) -> Vec<f64> {
        let own = self.cell(home);
        let among = |is_part: bool| {
            let pivot = |cell: &'_ Cell| {
                if is_part {
                    cell.part_pivot.clone()
                } else {
                    self.pivot_map.pivots().row(cell.pivot as usize).to_vec()
                }
            };
            let others =
                self.companions(home).filter(|&id| (self.cell(id).pivot == own.pivot) == is_part);
            let (home_pivot, others) =
                (pivot(own), Vec::from_iter(others.map(|id| (id, pivot(self.cell(id))))));
            let shapes = others.iter().map(|(id, pivot)| CellShape {
                number: id.0,
                pivot,
                bounds: &self.cell(*id).contents.bounds,
            });
            (!others.is_empty())
                .then(|| Surroundings::new(self.metric, &home_pivot, shapes).clearances(rows))
        };
        let least =
            |a: Vec<f64>, b: Vec<f64>| a.into_iter().zip(b).map(|(a, b)| a.min(b)).collect();
        [false, true]
            .into_iter()
            .filter_map(among)
            .reduce(least)
            .unwrap_or_else(|| vec![f64::INFINITY; rows.len()])
    }

    pub(super) fn heaviest(&self) -> u64 {
        self.cells.iter().map(|cell| cell.contents.weight).max().unwrap_or(0)
    }
}
