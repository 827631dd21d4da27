//! Which other cells a wave of queries must search, where rows are shapes. A shape is whole in one cell, and a cell's
//! box holds all of its shapes.

use super::{CellId, Directory};
use crate::rows::Coordinates;

pub(super) struct ShapeVisits<'a> {
    directory: &'a Directory,
    /// Of each query's box.
    corners: Vec<[[f64; 3]; 2]>,
    /// With their lengths from the box around all those, the nearest last.
    pending: Vec<(f64, CellId)>,
}

impl<'a> ShapeVisits<'a> {
    pub fn new(
        directory: &'a Directory,
        (table, queries): (&Coordinates, impl Iterator<Item = usize>),
        cells: impl Iterator<Item = CellId>,
    ) -> Self {
        let corners = Vec::from_iter(
            queries.map(|query| table.shapes(directory.metric).get(query).corners()),
        );
        let around = corners.iter().fold([[f64::MAX; 3], [f64::MIN; 3]], |[low, high], more| {
            [
                [0, 1, 2].map(|axis| low[axis].min(more[0][axis])),
                [0, 1, 2].map(|axis| high[axis].max(more[1][axis])),
            ]
        });
        let mut pending =
            Vec::from_iter(cells.map(|cell| {
                (directory.cell(cell).contents.bounds.length_to_corners(around), cell)
            }));
        pending.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self { directory, corners, pending }
    }

    /// The nearest cell that is still of use to queries with these `radii`.
    pub fn next(&mut self, radii: &[f64]) -> Option<CellId> {
        let reach = |radius: f64| self.directory.trusted_reach(radius);
        let reaches = Vec::from_iter(radii.iter().copied().map(reach));
        let farthest = reaches.iter().copied().fold(0.0, f64::max);
        while let Some((_, cell)) = self.pending.pop_if(|it| it.0 <= farthest) {
            let bounds = &self.directory.cell(cell).contents.bounds;
            if self
                .corners
                .iter()
                .zip(&reaches)
                .any(|(&corners, &reach)| bounds.length_to_corners(corners) <= reach)
            {
                return Some(cell);
            }
        }
        None
    }
}
