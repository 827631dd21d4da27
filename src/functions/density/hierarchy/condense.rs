//! Builds the condensed tree from the cells' skeletons, and adds up its nodes' rows.

use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::hierarchy::{
    Clusters, CondensedTree, Event, NO_NODE, Place, Skeleton, Tallies, Tally, Totals,
};
use pknn_udfs::hierarchy::Condensing;
use serde::{Deserialize, Serialize};

use super::grow::{cores, edges, fragments_of};
use super::tree::Tree;
use crate::runtime::{Coordinator, Counter, Holding, Mailbox, Partition, Step, block, mailbox};
use crate::search::locations::{cell_and_position, key};
use crate::search::{CellId, Directory, Search};

const NODES: Counter = Counter("nodes");
/// An event makes at most one node, and that takes the more.
const BYTES_PER_EVENT: usize = 72;

/// For each of a cell's locations, a number and a level: first its anchor's, and then its node's.
pub(super) struct Places {
    pub numbers: ScalarBuffer<u32>,
    pub levels: ScalarBuffer<f64>,
}

block!(Places { numbers, levels });

impl Places {
    pub fn get(&self, at: usize) -> Place {
        Place { node: self.numbers[at], level: self.levels[at] }
    }
}

pub(super) fn places(cell: CellId) -> Mailbox<Places> {
    mailbox!("places").cell(cell.0)
}

pub(super) struct Condensed {
    pub tree: Arc<CondensedTree>,
    pub totals: Totals,
    pub clusters: Clusters,
    pub holding: Holding,
}

/// Leaves each cell its [`places`].
pub(super) async fn condense(
    coordinator: &Coordinator,
    search: &Search,
    spanning: &Tree,
    condensing: Condensing,
) -> Result<Condensed> {
    let (holding, directory) = (coordinator.holding(), search.directory.clone());
    let links = spanning.build(coordinator, search, &holding).await?;
    let mut ports = Vec::from_iter(links.iter().flat_map(|link| link.ends.map(|end| end.key)));
    ports.sort_unstable();
    ports.dedup();
    let (ports, min_size) = (Arc::new(ports), condensing.min_cluster_size);
    let reports = coordinator
        .run(Contract { directory: directory.clone(), ports: ports.clone(), min_size })
        .await?;
    let mut cells = Vec::from_iter(reports.into_iter().flatten());
    cells.sort_unstable_by_key(|it| it.cell);

    let count = links.len() + cells.iter().map(|it| it.events.len()).sum::<usize>();
    holding.resize(count * BYTES_PER_EVENT, |size| {
        let function = &spanning.function;
        format!("{function}: with min_cluster_size => {min_size}, the tree of clusters needs {size} in the calling process. Raise that size, or the memory limit.")
    })?;
    let build = move || {
        let (mut events, mut piles, mut starts) = (Vec::with_capacity(count), Vec::new(), vec![0]);
        for cell in cells {
            let first = starts[starts.len() - 1];
            events.extend(
                cell.events
                    .into_iter()
                    .map(|it| Event { anchors: it.anchors.map(|it| first + it), ..it }),
            );
            piles.extend(cell.piles.into_iter().map(|(anchor, gap)| (first + anchor, gap)));
            starts.push(first + cell.anchors);
        }
        let anchor = |port: u64| {
            let cell = cell_and_position(port).0;
            starts[cell.0 as usize] + ports_of(&ports, cell).partition_point(|&it| it < port) as u32
        };
        events.extend(links.into_iter().map(|it| Event {
            level: it.weight,
            anchors: it.ends.map(|end| anchor(end.key)),
            rows: 0,
        }));
        (CondensedTree::new(events, starts[starts.len() - 1] as usize, &piles, min_size), starts)
    };
    let ((tree, anchors), starts) = coordinator.compute(build).await?;
    coordinator.count(Contract::NAME, NODES, tree.len() as u64);
    let tree = Arc::new(tree);
    let tallies =
        coordinator.run(TallyRows { directory, tree: tree.clone(), anchors, starts }).await?;
    let choose = move || {
        let totals = Totals::new(&tree, tallies.into_iter().flatten());
        Condensed { clusters: condensing.selecting.choose(&tree, &totals), tree, totals, holding }
    };
    coordinator.compute(choose).await
}

fn ports_of(ports: &[u64], cell: CellId) -> &[u64] {
    let first = |cell| ports.partition_point(|&port| port < key(cell, 0));
    &ports[first(cell)..first(CellId(cell.0 + 1))]
}

#[derive(Serialize, Deserialize)]
pub(super) struct Contracted {
    cell: CellId,
    anchors: u32,
    events: Vec<Event>,
    piles: Vec<(u32, f64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Contract {
    directory: Arc<Directory>,
    /// The sorted keys of the links' ends.
    ports: Arc<Vec<u64>>,
    min_size: u32,
}

impl Step for Contract {
    const NAME: &str = "ContractExec";
    type Report = Vec<Contracted>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let mut report = Vec::new();
        self.directory.for_each_cell(partition, |partition, home| {
            partition.discard(fragments_of(home));
            let (edges, cores) =
                (partition.take_all(edges(home))?, partition.read_all(cores(home))?);
            let ports = ports_of(&self.ports, home).iter().map(|&port| cell_and_position(port).1);
            let Skeleton { anchor_count, events, anchors, levels } = Skeleton::new(
                edges.iter(),
                (&cores.weights, &cores.distances),
                ports,
                self.min_size,
            );
            let piles = edges.piles.iter().map(|&row| row as usize).zip(edges.gaps.iter().copied());
            let piles = piles.filter(|&(row, _)| anchors[row] != NO_NODE && levels[row] == 0.0);
            let piles = piles.map(|(row, gap)| (anchors[row], gap)).collect();
            report.push(Contracted { cell: home, anchors: anchor_count, events, piles });
            partition.keep(places(home), &Places { numbers: anchors.into(), levels: levels.into() })
        })?;
        Ok(report)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TallyRows {
    directory: Arc<Directory>,
    tree: Arc<CondensedTree>,
    anchors: Vec<Place>,
    /// For each cell, the number of anchors before it.
    starts: Vec<u32>,
}

impl Step for TallyRows {
    const NAME: &str = "TallyRowsExec";
    type Report = Vec<Tally>;

    fn run(&self, partition: &Partition) -> Result<Vec<Tally>> {
        let mut tallies = Tallies::new(&self.tree);
        self.directory.for_each_cell(partition, |partition, home| {
            let (joined, cores) =
                (partition.take_all(places(home))?, partition.read_all(cores(home))?);
            let anchors = &self.anchors[self.starts[home.0 as usize] as usize..];
            let place = |((&anchor, &level), &rows): ((&u32, &f64), &u32)| {
                let anchor =
                    anchors.get(anchor as usize).copied().unwrap_or(Place { node: NO_NODE, level });
                let place = self.tree.joining(anchor, level);
                tallies.add(place, rows);
                (place.node, place.level)
            };
            let (nodes, levels): (Vec<_>, Vec<_>) =
                joined.numbers.iter().zip(&joined.levels).zip(&cores.weights).map(place).unzip();
            partition.keep(places(home), &Places { numbers: nodes.into(), levels: levels.into() })
        })?;
        Ok(tallies.found)
    }
}
