//! The shape of a tree, and the tight box of each node.

use std::ops::Range;
use std::sync::OnceLock;

use crate::index::search::IdOrder;
use crate::points::{EMPTY_SIDE, Points, enclose, join_sides};

/// Rows in a leaf.
pub const LEAF: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    /// 0 for a leaf.
    pub level: u32,
    /// From the left of its level.
    pub index: u32,
}

impl Node {
    #[inline(always)]
    pub fn leaf_of(row: usize) -> Self {
        Self { level: 0, index: (row / LEAF) as u32 }
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self { level: self.level + 1, index: self.index / 2 }
    }

    /// At the right edge of the tree, this node may not exist.
    #[inline(always)]
    pub fn sibling(self) -> Self {
        Self { index: self.index ^ 1, ..self }
    }

    #[inline(always)]
    pub fn left_child(self) -> Self {
        Self { level: self.level - 1, index: self.index * 2 }
    }

    #[inline(always)]
    fn first_row(self) -> usize {
        (self.index as usize * LEAF) << self.level
    }
}

/// The boxes of a tree's nodes, level by level from the leaves.
#[derive(Debug)]
pub struct Boxes {
    rows: usize,
    dims: usize,
    /// The number of nodes below each level.
    level_starts: Vec<usize>,
    sides: Vec<[f64; 2]>,
    first_rows: OnceLock<Vec<u32>>,
}

impl Boxes {
    /// `points` are in tree order.
    pub fn new(points: Points) -> Self {
        let (rows, dims) = (points.len(), points.dims());
        let mut nodes = rows.div_ceil(LEAF);
        let mut sides = Vec::with_capacity((2 * nodes + nodes.max(1).ilog2() as usize) * dims);
        sides.resize(nodes * dims, EMPTY_SIDE);
        for (leaf, leaf_sides) in sides.chunks_exact_mut(dims).enumerate() {
            enclose(points.slice(leaf * LEAF..rows.min((leaf + 1) * LEAF)), leaf_sides);
        }

        let mut level_starts = vec![0];
        let mut start = 0;
        while nodes > 1 {
            let end = start + nodes;
            for left in (start..end).step_by(2) {
                let right = (left + 1).min(end - 1);
                for axis in 0..dims {
                    sides.push(join_sides(sides[left * dims + axis], sides[right * dims + axis]));
                }
            }
            level_starts.push(end);
            (start, nodes) = (end, nodes.div_ceil(2));
        }
        Self { rows, dims, level_starts, sides, first_rows: OnceLock::new() }
    }

    /// For each node, by its position, the row with the least id.
    pub(super) fn first_rows_by_id(&self, ids: IdOrder) -> &[u32] {
        self.first_rows.get_or_init(|| {
            let first = |a: u32, b: u32| if ids(b as usize, a as usize).is_lt() { b } else { a };
            self.fold(|row| row as u32, first)
        })
    }

    /// For each node, by its position, what `join` makes of each of its rows' `own`.
    pub(super) fn fold<T: Copy>(
        &self,
        own: impl Fn(usize) -> T,
        join: impl Fn(T, T) -> T,
    ) -> Vec<T> {
        let leaves = (0..self.rows).step_by(LEAF).map(|row| self.rows(Node::leaf_of(row)));
        let mut all: Vec<_> = leaves.filter_map(|rows| rows.map(&own).reduce(&join)).collect();
        for level in self.level_starts.windows(2) {
            let parents: Vec<_> = all[level[0]..level[1]]
                .chunks(2)
                .map(|pair| join(pair[0], pair[pair.len() - 1]))
                .collect();
            all.extend(parents);
        }
        all
    }

    #[inline(always)]
    pub(crate) fn root(&self) -> Node {
        Node { level: self.level_starts.len() as u32 - 1, index: 0 }
    }

    #[inline(always)]
    pub(crate) fn exists(&self, node: Node) -> bool {
        node.first_row() < self.rows
    }

    #[inline(always)]
    pub(crate) fn rows(&self, node: Node) -> Range<usize> {
        node.first_row()..self.rows.min(node.first_row() + (LEAF << node.level))
    }

    /// Numbers the nodes from 0; the root is the last.
    #[inline(always)]
    pub(crate) fn position(&self, node: Node) -> usize {
        self.level_starts[node.level as usize] + node.index as usize
    }

    /// The least and the greatest value on each axis.
    #[inline(always)]
    pub(crate) fn sides(&self, node: Node) -> &[[f64; 2]] {
        &self.sides[self.position(node) * self.dims..][..self.dims]
    }

    /// Whether the node's rows are all equal, and so sorted by id.
    #[inline(always)]
    pub(crate) fn is_pile(&self, node: Node) -> bool {
        self.sides(node).iter().all(|[low, high]| low == high) && self.rows(node).len() > LEAF
    }
}
