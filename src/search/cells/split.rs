//! Cuts each cell that outgrew the workspace into several that share its pivot.
//!
//! The cut follows further pivots, so that the parts' boxes can rule each other out. Rows that no
//! pivot separates, such as copies of one location, fill one part after another.

use datafusion::error::Result;
use pknn_kernels::partition::Strategy;
use pknn_kernels::{Metric, Points};
use serde::{Deserialize, Serialize};

use super::directory::{Cell, Contents, Directory};
use super::pivot_map::rows_by_nearest;
use super::sample::{Drawn, Sample};
use crate::runtime::{Coordinator, Partition, Step, Workspace};

const SAMPLE_ROWS_PER_PART: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Split {
    metric: Metric,
    axes: usize,
    oversized: Vec<Cell>,
    workspace: Workspace,
}

impl Split {
    pub(super) async fn oversized(
        coordinator: &Coordinator,
        directory: Directory,
        workspace: Workspace,
    ) -> Result<Directory> {
        let (oversized, mut cells): (Vec<_>, Vec<_>) = directory
            .cells
            .into_iter()
            .partition(|cell| cell.contents.weight > workspace.cell_bytes() as u64);
        cells.extend(
            coordinator
                .run(Self {
                    metric: directory.metric,
                    axes: directory.pivot_map.axes,
                    oversized,
                    workspace,
                })
                .await?
                .into_iter()
                .flatten(),
        );
        cells.sort_by_key(|cell| (cell.pivot, cell.part));
        Ok(Directory { cells, ..directory })
    }

    fn cut(&self, partition: &Partition, cell: &Cell) -> Result<Vec<Cell>> {
        let cell_bytes = self.workspace.cell_bytes() as u64;
        let count = (2 * cell.contents.weight).div_ceil(cell_bytes) as usize;
        let wanted = (count * SAMPLE_ROWS_PER_PART)
            .min(self.workspace.chunk_bytes() / (self.axes * size_of::<f64>()))
            .max(1);
        let drawn = Sample::new(self.metric, wanted, cell.contents.rows, 1)
            .draw(partition, cell.routed())?;
        let sample = Drawn::shuffled(&[drawn], self.axes).coordinates;
        let pivots = partition
            .compute(|| Ok(Strategy::Balanced.choose(Points::new(&sample, self.axes), count)))?;

        // Part 0 is the cell that is being emptied.
        let (mut parts, mut pivots_of) = (vec![None::<Contents>], vec![0]);
        let mut filling: Vec<Option<usize>> = vec![None; pivots.points().len()];
        for rows in partition.drain_chunks(cell.routed(), self.workspace.chunk_bytes() / 2) {
            let rows = rows?;
            let members = partition
                .compute(|| Ok(rows_by_nearest(&rows.coordinates, self.metric, &pivots)))?;
            for (pivot, members) in
                members.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
            {
                let members = rows.subset(members)?;
                let contents = Contents::of(&members, self.metric);
                let has_room = |&part: &usize| {
                    parts[part]
                        .as_ref()
                        .is_none_or(|held| held.weight + contents.weight <= cell_bytes)
                };
                let part = filling[pivot].filter(has_room).unwrap_or(parts.len());
                parts.resize(parts.len().max(part + 1), None);
                filling[pivot] = Some(part);
                pivots_of.resize(parts.len(), pivot);
                contents.add_to(&mut parts[part]);
                partition.keep(cell.routed().part(part as u32), &members)?;
            }
        }
        Ok((0..)
            .zip(parts)
            .filter_map(|(part, contents)| {
                let part_pivot = pivots.points().row(pivots_of[part as usize]).to_vec();
                Some(Cell { part, part_pivot, contents: contents?, ..cell.clone() })
            })
            .collect())
    }
}

impl Step for Split {
    const NAME: &str = "SplitExec";
    type Report = Vec<Cell>;

    fn run(&self, partition: &Partition) -> Result<Vec<Cell>> {
        let mut parts = Vec::new();
        for cell in self.oversized.iter().filter(|cell| cell.partition == partition.id) {
            parts.extend(self.cut(partition, cell)?);
        }
        Ok(parts)
    }
}
