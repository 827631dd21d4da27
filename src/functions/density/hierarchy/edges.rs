//! `spanning_tree`: turns the tree of locations into one of rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{concat, take};
use async_trait::async_trait;
use datafusion::error::Result;
use pknn_kernels::hierarchy::Edge;
use serde::{Deserialize, Serialize};

use super::grow::{cores, edges, fragments_of, row_ranks};
use super::links::End;
use super::tree::Tree;
use crate::common::result_batch;
use crate::rows::{Loaded, Payload, Unmatched};
use crate::runtime::{Coordinator, Mailbox, Outline, Partition, Step, block, mailbox};
use crate::search::locations::{cell_and_position, read_ids};
use crate::search::{CellId, Limits, NeighborhoodFunction, Neighbors, Search, indexed};

/// The links of some of a cell's locations, with the rank and id of each one's other end.
struct FarEnds {
    positions: ScalarBuffer<u32>,
    weights: ScalarBuffer<f64>,
    ranks: ScalarBuffer<u64>,
    ids: Payload,
}

block!(FarEnds { positions, weights, ranks, ids });

fn far_ends(cell: CellId) -> Mailbox<FarEnds> {
    mailbox!("far ends").cell(cell.0)
}

/// A cell's share of the tree's edges. Their ends are positions in `ranks` and `ids`, the lower rank first.
pub(super) struct RowEdges {
    pub edges: Vec<Edge>,
    pub ranks: Vec<u64>,
    ids: ArrayRef,
}

/// Builds the tree, and leaves each cell what [`RowEdges::take`] needs.
pub(super) async fn build_for_rows(
    coordinator: &Coordinator,
    search: &Search,
    tree: &Tree,
) -> Result<()> {
    let holding = coordinator.holding();
    let links = tree.build(coordinator, search, &holding).await?;
    let both_ways = links.into_iter().flat_map(|it| {
        [(it.ends[0].key, it.weight, it.ends[1]), (it.ends[1].key, it.weight, it.ends[0])]
    });
    let mut links = Vec::from_iter(both_ways);
    links.sort_unstable_by_key(|it| it.0);
    coordinator.run(SendEnds { search: search.clone(), links }).await.map(drop)
}

/// For each of so many `locations`, its row with the least rank.
fn lowest_rows(positions: &[u32], ranks: &[u64], locations: usize) -> Vec<u32> {
    let mut lowest = vec![u32::MAX; locations];
    for (row, &position) in positions.iter().enumerate() {
        let known = &mut lowest[position as usize];
        if ranks.get(*known as usize).is_none_or(|&rank| ranks[row] < rank) {
            *known = row as u32;
        }
    }
    lowest
}

impl RowEdges {
    pub fn take(partition: &Partition, search: &Search, home: CellId) -> Result<Self> {
        let ((positions, mut ids), cores) =
            (read_ids(partition, search, home)?, partition.read_all(cores(home))?.distances);
        let mut ranks = partition.read_all(row_ranks(home))?.to_vec();
        let lowest = lowest_rows(positions.values(), &ranks, cores.len());
        let of_rows = |edge: Edge| Edge { ends: edge.ends.map(|end| lowest[end as usize]), ..edge };
        let mut edges = Vec::from_iter(partition.take_all(edges(home))?.iter().map(of_rows));
        for far in partition.drain_chunks(far_ends(home), usize::MAX) {
            let far = far?;
            let links = (ranks.len() as u32..).zip(far.positions.iter().zip(&far.weights));
            edges.extend(
                links.map(|(end, (&own, &weight))| Edge {
                    weight,
                    ends: [lowest[own as usize], end],
                }),
            );
            ranks.extend_from_slice(&far.ranks);
            ids = concat(&[&ids, far.ids.ids()])?;
        }
        // A copy's lightest edges weigh its core distance, and the first of them leads to the lowest id.
        let (mut hosts, rank) = (lowest.clone(), |row: u32| ranks[row as usize]);
        for edge in &mut edges {
            edge.ends.sort_unstable_by_key(|&end| rank(end));
            let Some(&higher) = positions.values().get(edge.ends[1] as usize) else { continue };
            let host = &mut hosts[higher as usize];
            if edge.weight == cores[higher as usize] && rank(edge.ends[0]) < rank(*host) {
                *host = edge.ends[0];
            }
        }
        // Both its cells have a link, and that of its lower end keeps it.
        edges.retain(|edge| (edge.ends[0] as usize) < positions.len());
        let copies = (0..).zip(positions.values()).filter(|&(row, &at)| lowest[at as usize] != row);
        edges.extend(copies.map(|(row, &at)| Edge {
            weight: cores[at as usize],
            ends: [hosts[at as usize], row],
        }));
        Ok(Self { edges, ranks, ids })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SendEnds {
    search: Search,
    /// Each link from both its ends, by the key of the near one.
    links: Vec<(u64, f64, End)>,
}

impl Step for SendEnds {
    const NAME: &str = "SendEndsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (search, cell_of) = (&self.search, |key: u64| cell_and_position(key).0);
        search.directory.for_each_cell(partition, |partition, home| {
            partition.discard(fragments_of(home));
            partition.discard(indexed(home));
            let links = &self.links[self.links.partition_point(|it| cell_of(it.0) < home)..];
            let links = &links[..links.partition_point(|it| cell_of(it.0) == home)];
            if links.is_empty() {
                return Ok(());
            }
            let ((positions, ids), ranks) =
                (read_ids(partition, search, home)?, partition.read_all(row_ranks(home))?);
            let lowest = lowest_rows(positions.values(), &ranks, positions.len());
            let to = |cell| (search.directory.cell(CellId(cell)).partition, far_ends(CellId(cell)));
            partition.scatter(links.iter().map(|it| cell_of(it.2.key).0), to, |some| {
                let links = || some.iter().map(|&at| links[at as usize]);
                let rows = UInt32Array::from_iter_values(
                    links().map(|it| lowest[cell_and_position(it.0).1]),
                );
                Ok(FarEnds {
                    positions: links().map(|it| cell_and_position(it.2.key).1 as u32).collect(),
                    weights: links().map(|it| it.1).collect(),
                    ranks: rows.values().iter().map(|&row| ranks[row as usize]).collect(),
                    ids: Payload(vec![take(&ids, &rows, None)?]),
                })
            })
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SpanningTree {
    pub tree: Tree,
    /// Those that the query uses.
    pub columns: Vec<usize>,
}

#[async_trait]
impl NeighborhoodFunction for SpanningTree {
    const LAST_STEP: &str = "EmitEdgesExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        self.tree.outline("SpanningTreeExec", &[SendEnds::NAME], rows)
    }

    fn neighbors(&self) -> Neighbors {
        self.tree.neighbors()
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        self.tree.limits(rows)
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        _: Option<&Loaded>,
    ) -> Result<Search> {
        build_for_rows(coordinator, &search, &self.tree).await.map(|()| search)
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let RowEdges { edges, ids, .. } = RowEdges::take(partition, search, home)?;
        let step = search.workspace.wave_bytes()
            / (2 * Payload(vec![ids.clone()]).widest() + size_of::<f64>());
        edges.chunks(step.clamp(1, partition.batch_size())).try_for_each(|edges| {
            let columns = self.columns.iter().map(|&column| match column {
                0 | 1 => Ok(take(
                    &ids,
                    &UInt32Array::from_iter_values(edges.iter().map(|it| it.ends[column])),
                    None,
                )?),
                _ => {
                    Ok(Arc::new(Float64Array::from_iter_values(edges.iter().map(|it| it.weight)))
                        as _)
                }
            });
            partition.emit(vec![result_batch(&partition.result_schema(), edges.len(), columns)?])
        })
    }

    fn emit_unmatched(&self, _: &Partition, _: &Unmatched) -> Result<()> {
        Ok(())
    }
}
