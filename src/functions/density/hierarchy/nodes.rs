//! `hdbscan_tree`: the condensed tree as a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, new_empty_array};
use async_trait::async_trait;
use datafusion::error::Result;
use pknn_kernels::hierarchy::{CondensedTree, NO_NODE, Totals};
use pknn_udfs::Side;
use pknn_udfs::hierarchy::Condensing;
use serde::{Deserialize, Serialize};

use super::condense::{Condensed, Contract, TallyRows, condense};
use super::lowest::{FindLowest, Names, find_names, least_names, numbers};
use super::tree::Tree;
use crate::common::result_batch;
use crate::functions::density::names::group_of;
use crate::rows::{Loaded, Unmatched, group_values};
use crate::runtime::{Coordinator, Holding, Outline, Partition, Step};
use crate::search::{CellId, Limits, NeighborhoodFunction, Neighbors, Search};

#[derive(Debug, Serialize, Deserialize)]
struct Nodes {
    tree: Arc<CondensedTree>,
    totals: Totals,
    /// In each group a parent comes before its children.
    node_ids: Vec<u32>,
    cluster_ids: Vec<u32>,
    /// For each node, a position in `keys`.
    groups: Vec<u32>,
    keys: Vec<Vec<u8>>,
    #[serde(skip)]
    _holding: Option<Holding>,
}

impl Nodes {
    /// `reports` name each node by the rows that leave it.
    fn new(Condensed { tree, totals, clusters, holding }: Condensed, reports: &[Names]) -> Self {
        let mut names = least_names(reports, tree.len());
        for node in 0..tree.len() {
            if let Some(parent) = tree.parent(node) {
                names[parent] = names[parent].into_iter().chain(names[node]).min();
            }
        }
        let (mut groups, mut keys) = (vec![0; tree.len()], Vec::new());
        for node in (0..tree.len()).rev() {
            groups[node] = tree.parent(node).map(|parent| groups[parent]).unwrap_or_else(|| {
                keys.push(group_of(names[node].unwrap_or_default()).to_vec());
                keys.len() as u32 - 1
            });
        }
        let node_ids = numbers(&names, |node| !tree.birth(node).to_bits());
        (0..tree.len())
            .filter(|&node| clusters.chosen[node] as usize != node)
            .for_each(|node| names[node] = None);
        Self {
            cluster_ids: numbers(&names, |_| 0),
            tree,
            totals,
            node_ids,
            groups,
            keys,
            _holding: Some(holding),
        }
    }

    fn columns(&self, nodes: &[usize], like: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let (tree, each) = (&self.tree, || nodes.iter().copied());
        let integers = |of: &dyn Fn(usize) -> Option<i64>| {
            Arc::new(Int64Array::from_iter(each().map(of))) as ArrayRef
        };
        let floats = |of: &dyn Fn(usize) -> Option<f64>| {
            Arc::new(Float64Array::from_iter(each().map(of))) as ArrayRef
        };
        let mut columns = vec![
            integers(&|node| Some(self.node_ids[node].into())),
            integers(&|node| Some(self.node_ids[tree.parent(node)?].into())),
            integers(&|node| Some(self.totals.sizes[node] as i64)),
            floats(&|node| tree.parent(node).map(|_| tree.birth(node))),
            floats(&|node| Some(tree.deaths[node])),
            floats(&|node| Some(self.totals.stabilities[node])),
            integers(&|node| {
                Some(self.cluster_ids[node]).filter(|&it| it != NO_NODE).map(i64::from)
            }),
        ];
        if !like.is_empty() {
            columns.extend(group_values(
                each().map(|node| &self.keys[self.groups[node] as usize][..]),
                like,
            )?);
        }
        Ok(columns)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct HdbscanTree {
    tree: Tree,
    condensing: Condensing,
    /// Those that the query uses.
    columns: Vec<usize>,
    group_types: Vec<String>,
    /// Once the rounds have run.
    nodes: Option<Arc<Nodes>>,
}

impl HdbscanTree {
    pub fn new(tree: Tree, condensing: Condensing, input: &Side, columns: Vec<usize>) -> Self {
        let group_types = input.group_types.iter().map(ToString::to_string).collect();
        Self { tree, condensing, columns, group_types, nodes: None }
    }
}

#[async_trait]
impl NeighborhoodFunction for HdbscanTree {
    const LAST_STEP: &str = "EmitNodesExec";

    fn outline(&self, _: Option<usize>) -> Outline {
        let later = [Contract::NAME, TallyRows::NAME, FindLowest::NAME];
        self.tree.condensed_outline("HdbscanTreeExec", self.condensing, &later, None)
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
        let condensed = condense(coordinator, &search, &self.tree, self.condensing).await?;
        let reports =
            find_names(coordinator, &search, (0..condensed.tree.len() as u32).collect()).await?;
        self.nodes =
            Some(Arc::new(coordinator.compute(move || Nodes::new(condensed, &reports)).await?));
        Ok(search)
    }

    fn emit_cell(&self, _: &Partition, _: &Search, _: CellId) -> Result<()> {
        Ok(())
    }

    /// No node belongs to a cell, so the first partition streams them all.
    fn emit_unmatched(&self, partition: &Partition, _: &Unmatched) -> Result<()> {
        let Some(nodes) = self.nodes.as_ref().filter(|_| partition.id.0 == 0) else {
            return Ok(());
        };
        let like = self
            .group_types
            .iter()
            .map(|name| Ok(new_empty_array(&name.parse()?)))
            .collect::<Result<Vec<_>>>()?;
        let mut order = Vec::from_iter(0..nodes.tree.len());
        order.sort_unstable_by_key(|&node| {
            (&nodes.keys[nodes.groups[node] as usize], nodes.node_ids[node])
        });
        order.chunks(partition.batch_size()).try_for_each(|some| {
            let all = nodes.columns(some, &like)?;
            let columns = self.columns.iter().map(|&at| Ok(all[at].clone()));
            partition.emit(vec![result_batch(&partition.result_schema(), some.len(), columns)?])
        })
    }
}
