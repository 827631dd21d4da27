//! The result of `hdbscan_tree`: each node hangs from its parent, as wide as its rows and as long as its life.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Float64Type, Int64Type};
use datafusion::error::Result;
use pknn_kernels::MAX_MAGNITUDE;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::axes::{Axis, Drawn, NO_GROUP, SIZE, chart, colour, tick};
use super::groups::group_labels;
use crate::common::numbers;

const NAMES: [&str; 6] =
    ["node_id", "parent_id", "size", "cluster_id", "birth_distance", "death_distance"];

struct Node {
    parent: i64,
    size: f64,
    cluster: i64,
    /// The logarithms of its birth and death distances, which need not be finite.
    life: [f64; 2],
}

pub(super) struct Icicle {
    columns: Vec<usize>,
    groups: Vec<usize>,
    trees: BTreeMap<Vec<String>, BTreeMap<i64, Node>>,
}

impl Icicle {
    pub fn of(fields: &Fields, groups: &[usize]) -> Option<Self> {
        let column =
            |name| fields.find(name).filter(|it| it.1.data_type().is_numeric()).map(|it| it.0);
        Some(Self {
            columns: NAMES.into_iter().map(column).collect::<Option<_>>()?,
            groups: groups.into(),
            trees: BTreeMap::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.trees.is_empty()
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let integers = |at: usize| numbers::<Int64Type>(batch.column(self.columns[at]), -1);
        let floats =
            |at: usize| numbers::<Float64Type>(batch.column(self.columns[at]), f64::INFINITY);
        let ([ids, parents, sizes, clusters], ends) =
            ([integers(0)?, integers(1)?, integers(2)?, integers(3)?], [floats(4)?, floats(5)?]);
        for (row, group) in group_labels(batch, &self.groups)?.into_iter().enumerate() {
            let life = ends.each_ref().map(|it| it[row].max(0.0).log10());
            let node = Node {
                parent: parents[row],
                size: sizes[row].max(1) as f64,
                cluster: clusters[row],
                life,
            };
            self.trees.entry(group).or_default().insert(ids[row], node);
        }
        Ok(())
    }

    pub fn draw<B: DrawingBackend>(&self, page: &DrawingArea<B, Shift>) -> Drawn<B> {
        let (mut placed, mut end, mut clusters) = (Vec::new(), 0.0, 0);
        for tree in self.trees.values() {
            // For each node, where its next child starts, the space that follows each, and its colour.
            let (mut open, mut held) = (BTreeMap::new(), BTreeMap::<_, (f64, f64)>::new());
            for node in tree.values() {
                let (rows, children) = held.entry(node.parent).or_default();
                (*rows, *children) = (*rows + node.size, *children + 1.0);
            }
            for (id, node) in tree {
                let (next, space, above) = match open.get_mut(&node.parent) {
                    Some((next, space, colour)) => (next, *space, *colour),
                    None => (&mut end, 0.0, NO_GROUP.to_rgba()),
                };
                let left = std::mem::replace(next, *next + node.size + space);
                clusters += usize::from(node.cluster >= 0);
                let own = if node.cluster >= 0 { colour(clusters - 1) } else { above };
                let space = held
                    .get(id)
                    .map_or(0.0, |(rows, children)| (node.size - rows).max(0.0) / (children + 1.0));
                open.insert(
                    *id,
                    (
                        left + space,
                        space,
                        RGBAColor(
                            own.0,
                            own.1,
                            own.2,
                            if node.cluster >= 0 { 0.45 } else { own.3 },
                        ),
                    ),
                );
                placed.push((left, node, own));
            }
        }
        let is_visible = |(_, node, _): &(f64, &Node, _)| node.size * f64::from(SIZE.0) >= end;
        if placed.iter().any(is_visible) {
            placed.retain(is_visible);
        }
        let levels =
            || placed.iter().flat_map(|it| it.1.life).filter(|it| it.abs() < MAX_MAGNITUDE);
        let (low, high) = (
            levels().reduce(f64::min).unwrap_or(0.0) - 0.1,
            levels().reduce(f64::max).unwrap_or(0.0) + 0.1,
        );
        let distance =
            |level: &f64| tick(&format!("{:.1e}", 10_f64.powf(*level)).parse().unwrap_or(0.0));
        let x = Axis { name: "rows", range: 0.0..end, tick: &tick };
        let mut chart =
            chart(page, x, Axis { name: "distance", range: low..high, tick: &distance })?;
        let bar = |&(left, node, colour): &(f64, &Node, RGBAColor)| {
            let [top, bottom] = node.life.map(|level| level.clamp(low, high));
            Rectangle::new([(left, top), (left + node.size, bottom)], colour.filled())
        };
        chart.draw_series(placed.iter().map(bar)).map(drop)
    }
}
