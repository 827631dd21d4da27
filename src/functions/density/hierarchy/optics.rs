//! `optics`: Prim's order on the tree. It is one sequence, so the coordinator finds it, and takes the edges
//! and gives back the positions a *wave* of cells at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use pknn_kernels::hierarchy::PrimOrder;
use serde::{Deserialize, Serialize};

use super::edges::{RowEdges, SendEnds, build_for_rows};
use super::grow::{cores, row_ranks};
use super::tree::Tree;
use crate::rows::{Loaded, PerRow, Unmatched};
use crate::runtime::{
    Coordinator, Holding, Mailbox, Outline, Partition, Step, Workspace, block, mailbox,
};
use crate::search::locations::take_members;
use crate::search::{CellId, Directory, Limits, NeighborhoodFunction, Neighbors, Search};

const ROWS_PER_WAVE: u64 = 1 << 18;

/// For each of a cell's rows.
struct Order {
    positions: ScalarBuffer<u32>,
    reaches: ScalarBuffer<f64>,
}

block!(Order { positions, reaches });

fn order(cell: CellId) -> Mailbox<Order> {
    mailbox!("order").cell(cell.0)
}

fn waves(directory: &Directory) -> Vec<Range<CellId>> {
    let (mut waves, mut rows) = (Vec::<Range<CellId>>::new(), ROWS_PER_WAVE);
    for cell in directory.ids() {
        let wave = waves.pop_if(|_| rows < ROWS_PER_WAVE);
        rows = wave.as_ref().map_or(0, |_| rows) + directory.cell(cell).contents.rows;
        waves.push(wave.map_or(cell, |wave| wave.start)..CellId(cell.0 + 1));
    }
    waves
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FetchEdges(Search, Range<CellId>);

impl Step for FetchEdges {
    const NAME: &str = "FetchEdgesExec";
    /// Their ends are ranks.
    type Report = Vec<([u32; 2], f64)>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (Self(search, wave), mut report) = (self, Vec::new());
        search.directory.for_each_cell(partition, |partition, home| {
            if wave.contains(&home) {
                let RowEdges { edges, ranks, .. } = RowEdges::take(partition, search, home)?;
                report.extend(
                    edges
                        .iter()
                        .map(|it| (it.ends.map(|end| ranks[end as usize] as u32), it.weight)),
                );
            }
            Ok(())
        })?;
        Ok(report)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FetchRanks(Arc<Directory>, Range<CellId>);

impl Step for FetchRanks {
    const NAME: &str = "FetchRanksExec";
    type Report = Vec<(CellId, Vec<u32>)>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (Self(directory, wave), mut report) = (self, Vec::new());
        directory.for_each_cell(partition, |partition, home| {
            if wave.contains(&home) {
                report.push((
                    home,
                    partition.take_all(row_ranks(home))?.iter().map(|&rank| rank as u32).collect(),
                ));
            }
            Ok(())
        })?;
        Ok(report)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DeliverOrder(Arc<Directory>, BTreeMap<CellId, (Vec<u32>, Vec<f64>)>);

impl Step for DeliverOrder {
    const NAME: &str = "DeliverOrderExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        self.0.for_each_cell(partition, |partition, home| {
            let Some((positions, reaches)) = self.1.get(&home).cloned() else { return Ok(()) };
            partition
                .keep(order(home), &Order { positions: positions.into(), reaches: reaches.into() })
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Optics {
    pub tree: Tree,
    pub output: PerRow,
}

/// The calling process needs its memory for the order, and these steps little.
async fn reserve(coordinator: &Coordinator, rows: u64) -> Result<Holding> {
    if rows > PrimOrder::MOST_VERTICES {
        return exec_err!(
            "optics: {rows} rows are too many. It orders up to {}.",
            PrimOrder::MOST_VERTICES
        );
    }
    coordinator.claim(Workspace::LEAST, Workspace::LEAST, "optics").await?;
    let holding = coordinator.holding();
    holding.resize(rows as usize * PrimOrder::BYTES_PER_VERTEX, |size| {
        format!("optics: ordering {rows} rows needs {size} in the calling process. Raise the memory limit.")
    })?;
    Ok(holding)
}

#[async_trait]
impl NeighborhoodFunction for Optics {
    const LAST_STEP: &str = "EmitOrderExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        self.tree.outline(
            "OpticsExec",
            &[SendEnds::NAME, FetchEdges::NAME, FetchRanks::NAME, DeliverOrder::NAME],
            rows,
        )
    }

    fn neighbors(&self) -> Neighbors {
        self.tree.neighbors()
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        self.tree.limits(rows)
    }

    /// So that too many rows are refused before the search.
    async fn once_loaded(
        &self,
        coordinator: &Coordinator,
        base: &Loaded,
        _: Option<&Loaded>,
    ) -> Result<()> {
        reserve(coordinator, base.totals.rows).await.map(drop)
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        _: Option<&Loaded>,
    ) -> Result<Search> {
        build_for_rows(coordinator, &search, &self.tree).await?;
        let directory = &search.directory;
        let rows = directory.ids().map(|cell| directory.cell(cell).contents.rows).sum();
        let (holding, mut forest) =
            (reserve(coordinator, rows).await?, PrimOrder::new(rows as usize));
        for wave in waves(directory) {
            let edges = coordinator.run(FetchEdges(search.clone(), wave)).await?;
            edges.into_iter().flatten().for_each(|(ends, weight)| forest.add(ends, weight));
        }
        let (positions, reaches) = coordinator.compute(move || forest.finish()).await?;
        for wave in waves(directory) {
            let asked =
                coordinator.run(FetchRanks(directory.clone(), wave)).await?.into_iter().flatten();
            let of = |ranks: Vec<u32>| {
                ranks
                    .into_iter()
                    .map(|rank| (positions[rank as usize], reaches[rank as usize]))
                    .unzip()
            };
            coordinator
                .run(DeliverOrder(
                    directory.clone(),
                    asked.map(|(cell, ranks)| (cell, of(ranks))).collect(),
                ))
                .await?;
        }
        drop((positions, reaches, holding));
        let workspace = coordinator.claim(search.workspace, Workspace::LEAST, "optics").await?;
        Ok(Search { workspace, ..search })
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let ((locations, payload), cores) =
            (take_members(partition, home)?, partition.take_all(cores(home))?.distances);
        let Order { positions, reaches } = partition.take_all(order(home))?;
        let columns: [ArrayRef; 3] = [
            Arc::new(Int64Array::from_iter_values(positions.iter().map(|&it| it.into()))),
            Arc::new(Float64Array::from_iter(
                positions.iter().zip(&reaches).map(|(&at, &reach)| (at > 0).then_some(reach)),
            )),
            Arc::new(Float64Array::from_iter_values(
                locations.values().iter().map(|&at| cores[at as usize]),
            )),
        ];
        let rows = UInt32Array::from_iter_values(0..payload.len() as u32);
        self.output.emit(partition, search.workspace, &payload, &rows, &columns)
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.output.emit_unmatched(partition, unmatched)
    }
}
