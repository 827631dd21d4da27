//! Cuts each cell that outgrew the workspace into several that share its pivot.
//!
//! The cut follows further pivots, so that the parts' boxes can rule each other out. Rows that no
//! pivot separates, such as copies of one location, fill one part after another.

use datafusion::error::Result;
use pknn_kernels::Points;
use pknn_kernels::pivots::balanced_pivots;
use serde::{Deserialize, Serialize};

use super::directory::{Cell, Contents, Directory};
use super::route::scatter;
use super::sample::Drawn;
use crate::lanes::{Head, Lane, Step, Workspace};

const SAMPLE_ROWS_PER_PART: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Split {
    dims: usize,
    oversized: Vec<Cell>,
    workspace: Workspace,
}

impl Split {
    pub(super) async fn oversized(
        head: &Head,
        directory: Directory,
        workspace: Workspace,
    ) -> Result<Directory> {
        let (oversized, mut cells): (Vec<_>, Vec<_>) = directory
            .cells
            .into_iter()
            .partition(|cell| cell.contents.weight > workspace.cell_bytes() as u64);
        cells.extend(
            head.run(Self { dims: directory.dims, oversized, workspace })
                .await?
                .into_iter()
                .flatten(),
        );
        Ok(Directory { cells, ..directory })
    }

    fn cut(&self, lane: &Lane, cell: &Cell) -> Result<Vec<Cell>> {
        let cell_bytes = self.workspace.cell_bytes() as u64;
        let count = (2 * cell.contents.weight).div_ceil(cell_bytes) as usize;
        let wanted = (count * SAMPLE_ROWS_PER_PART)
            .min(self.workspace.chunk_bytes() / (self.dims * size_of::<f64>()))
            .max(1);
        let drawn = Drawn::from(
            lane,
            cell.routed(),
            wanted as f64 / cell.contents.rows as f64,
            2 * wanted,
            1,
        )?;
        let sample = Drawn::shuffled(&[drawn], self.dims);
        let pivots =
            lane.compute(|| Ok(balanced_pivots(Points::new(&sample, self.dims), count)))?;

        // Part 0 is the cell that is being emptied.
        let mut parts: Vec<Option<Contents>> = vec![None];
        let mut filling: Vec<Option<usize>> = vec![None; pivots.points().len()];
        for rows in lane.drain_chunks(cell.routed(), self.workspace.chunk_bytes() / 2) {
            for (pivot, members, contents) in scatter(lane, &rows?, &pivots)? {
                let has_room = |&part: &usize| {
                    parts[part]
                        .as_ref()
                        .is_none_or(|held| held.weight + contents.weight <= cell_bytes)
                };
                let part = filling[pivot].filter(has_room).unwrap_or(parts.len());
                parts.resize(parts.len().max(part + 1), None);
                filling[pivot] = Some(part);
                contents.add_to(&mut parts[part]);
                lane.keep(cell.routed().part(part as u32), &members)?;
            }
        }
        Ok((0..)
            .zip(parts)
            .filter_map(|(part, contents)| Some(Cell { part, contents: contents?, ..cell.clone() }))
            .collect())
    }
}

impl Step for Split {
    const NAME: &str = "SplitExec";
    type Report = Vec<Cell>;

    fn run(&self, lane: &Lane) -> Result<Vec<Cell>> {
        let mut parts = Vec::new();
        for cell in self.oversized.iter().filter(|cell| cell.lane == lane.id) {
            parts.extend(self.cut(lane, cell)?);
        }
        Ok(parts)
    }
}
