//! The nodes of the hierarchy, built from the boxes of a kd-tree.

use crate::index::kd_tree::{Boxes, KdTreeView, LEAF, Node};

use crate::simd::GROUP;

pub(super) const WIDTH: usize = LEAF;
pub(super) const LEVELS_PER_NODE: u32 = WIDTH.ilog2();
/// With fewer, queries search in packets.
pub(super) const MIN_AXES_FOR_PARTIES: usize = 6;
pub(super) const MAX_AXES: usize = 512;
/// A unit's square stays clear of underflow.
pub(super) const LEAST_UNIT: f64 = 1e-140;

/// One axis of 16 boxes or rows. Those that are missing lie at infinity.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes(pub [f32; WIDTH]);

const MISSING: Lanes = Lanes([f32::INFINITY; WIDTH]);

/// The unit that a node measures in, and whether its rows are all equal.
#[derive(Clone, Copy)]
pub(super) struct WideNode {
    pub unit: f64,
    pub inverse: f64,
    pub is_pile: bool,
}

/// The nodes of one height.
pub(super) struct Tier {
    pub nodes: Vec<WideNode>,
    pub centers: Vec<f64>,
    /// For each node and axis, the low sides and the high.
    pub sides: Vec<[Lanes; 2]>,
}

/// The kd-tree's boxes, and for wider rows the rows too, in f32.
pub(super) struct Hierarchy {
    /// From the parents of leaves up to the one that holds every row.
    pub tiers: Vec<Tier>,
    /// For each leaf and axis, as its node measures. Only for queries that search in parties.
    pub rows: Vec<Lanes>,
}

impl Hierarchy {
    pub fn new(KdTreeView { points, boxes, metric, .. }: KdTreeView) -> Self {
        let dims = metric.axes(points.dims());
        let heights = boxes.root().level.div_ceil(LEVELS_PER_NODE).max(1);
        let tiers: Vec<_> =
            (0..heights).map(|height| Tier::new(boxes, points.len(), dims, height)).collect();
        let leaves = if dims < MIN_AXES_FOR_PARTIES { 0 } else { points.len().div_ceil(LEAF) };
        let mut rows = vec![MISSING; leaves * dims];
        for (node, leaves) in rows.chunks_mut(WIDTH * dims).enumerate() {
            let (center, scale) = (tiers[0].center(node, dims), tiers[0].nodes[node].inverse);
            let first = node * WIDTH * LEAF;
            let own = points.slice(first..points.len().min(first + WIDTH * LEAF));
            for (row, point) in own.rows().enumerate() {
                let axes = leaves[row / LEAF * dims..].iter_mut();
                for (axis, (x, center)) in axes.zip(point.iter().zip(center)) {
                    axis.0[row % LEAF] = ((x - center) * scale) as f32;
                }
            }
        }
        Self { tiers, rows }
    }
}

impl Tier {
    /// Of the leading `dims` axes.
    fn new(boxes: &Boxes, rows: usize, dims: usize, height: u32) -> Self {
        let child_level = height * LEVELS_PER_NODE;
        let children = rows.div_ceil(LEAF << child_level);
        let count = children.div_ceil(WIDTH);
        let (mut nodes, mut centers) =
            (Vec::with_capacity(count), Vec::with_capacity(count * dims));
        let mut sides = vec![[MISSING; 2]; count * dims];
        for (node, own_sides) in sides.chunks_exact_mut(dims).enumerate() {
            let level = (child_level + LEVELS_PER_NODE).min(boxes.root().level);
            let binary = Node { level, index: node as u32 };
            centers.extend(
                boxes.sides(binary)[..dims].iter().map(|[low, high]| low + (high - low) / 2.0),
            );
            let center = &centers[node * dims..];
            let reaches = boxes.sides(binary).iter().zip(center);
            let unit = reaches.fold(LEAST_UNIT, |unit, ([low, high], center)| {
                unit.max(center - low).max(high - center)
            });
            nodes.push(WideNode { unit, inverse: 1.0 / unit, is_pile: boxes.is_pile(binary) });
            for (lane, child) in (node * WIDTH..children).take(WIDTH).enumerate() {
                let child = boxes.sides(Node { level: child_level, index: child as u32 });
                for ((own, side), center) in own_sides.iter_mut().zip(child).zip(center) {
                    [own[0].0[lane], own[1].0[lane]] =
                        side.map(|x| ((x - center) * (1.0 / unit)) as f32);
                }
            }
        }
        // A centre is read a whole vector at a time.
        centers.extend([0.0; GROUP]);
        Self { nodes, centers, sides }
    }

    #[inline(always)]
    pub fn center(&self, node: usize, dims: usize) -> &[f64] {
        &self.centers[node * dims..][..dims]
    }
}
