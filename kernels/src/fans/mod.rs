//! A second view of a tree, for euclidean norms in f32.
//!
//! A *fan* is a node with its 16 descendants four levels down, whose boxes are tested at once, one
//! in each lane. Each fan measures from its own centre, in units of half its longest side, so that
//! f32 holds the differences.

mod frame;
mod singly;
mod together;

use crate::simd::GROUP;
use crate::tree::{Boxes, LEAF, Node, Tree};
use crate::{Metric, Neighbors, Points, Queries, TooManyPairs, Wanted};

const WIDTH: usize = LEAF;
const LEVELS_PER_FAN: u32 = WIDTH.ilog2();
/// With fewer, queries search together.
const MIN_AXES_SINGLY: usize = 6;
const MAX_AXES: usize = 512;
/// A unit's square stays clear of underflow.
const LEAST_UNIT: f64 = 1e-140;

/// One axis of 16 boxes or rows. Those that are missing lie at infinity.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes([f32; WIDTH]);

const MISSING: Lanes = Lanes([f32::INFINITY; WIDTH]);

#[derive(Clone, Copy)]
struct Fan {
    unit: f64,
    inverse: f64,
    is_pile: bool,
}

/// The fans of one height.
struct Tier {
    fans: Vec<Fan>,
    centers: Vec<f64>,
    /// For each fan and axis, the low sides and the high.
    sides: Vec<[Lanes; 2]>,
}

pub(crate) struct Fans {
    /// From the fans of leaves up to the one that holds every row.
    tiers: Vec<Tier>,
    /// For each leaf and axis, as its fan measures. Only for queries that search singly.
    rows: Vec<Lanes>,
}

impl Fans {
    /// Whether they are faster than the tree's own search.
    pub fn suit(tree: Tree, queries: Queries, wanted: Wanted) -> bool {
        let suits_axes = match tree.metric.axes(tree.points.dims()) {
            ..MIN_AXES_SINGLY => {
                tree.metric == Metric::Euclidean
                    && wanted.k <= together::MAX_K
                    && queries.radii.is_none()
            }
            axes => axes <= MAX_AXES && tree.metric.has_euclidean_norm(),
        };
        suits_axes && tree.points.len() >= WIDTH * LEAF
    }

    /// Appends each query's list, if they [`suit`](Self::suit).
    pub fn search(
        &self,
        tree: Tree,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        match tree.points.dims() {
            ..MIN_AXES_SINGLY => self.search_together(tree, queries, wanted, out),
            _ => self.search_singly(tree, queries, wanted, out),
        }
    }

    pub fn new(points: Points, boxes: &Boxes) -> Self {
        let heights = boxes.root().level.div_ceil(LEVELS_PER_FAN).max(1);
        let tiers: Vec<_> = (0..heights).map(|height| Tier::new(boxes, points, height)).collect();
        let dims = points.dims();
        let leaves = if dims < MIN_AXES_SINGLY { 0 } else { points.len().div_ceil(LEAF) };
        let mut rows = vec![MISSING; leaves * dims];
        for (fan, leaves) in rows.chunks_mut(WIDTH * dims).enumerate() {
            let (center, scale) = (tiers[0].center(fan, dims), tiers[0].fans[fan].inverse);
            let first = fan * WIDTH * LEAF;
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
    fn new(boxes: &Boxes, points: Points, height: u32) -> Self {
        let (dims, child_level) = (points.dims(), height * LEVELS_PER_FAN);
        let children = points.len().div_ceil(LEAF << child_level);
        let count = children.div_ceil(WIDTH);
        let (mut fans, mut centers) = (Vec::with_capacity(count), Vec::with_capacity(count * dims));
        let mut sides = vec![[MISSING; 2]; count * dims];
        for (fan, own_sides) in sides.chunks_exact_mut(dims).enumerate() {
            let level = (child_level + LEVELS_PER_FAN).min(boxes.root().level);
            let node = Node { level, index: fan as u32 };
            let halves = boxes.sides(node).iter().map(|[low, high]| (high - low) / 2.0);
            centers.extend(boxes.sides(node).iter().zip(halves).map(|([low, _], half)| low + half));
            let center = &centers[fan * dims..];
            let reaches = boxes.sides(node).iter().zip(center);
            let unit = reaches.fold(LEAST_UNIT, |unit, ([low, high], center)| {
                unit.max(center - low).max(high - center)
            });
            fans.push(Fan { unit, inverse: 1.0 / unit, is_pile: boxes.is_pile(node) });
            for (lane, child) in (fan * WIDTH..children).take(WIDTH).enumerate() {
                let child = boxes.sides(Node { level: child_level, index: child as u32 });
                for ((own, side), center) in own_sides.iter_mut().zip(child).zip(center) {
                    [own[0].0[lane], own[1].0[lane]] =
                        side.map(|x| ((x - center) * (1.0 / unit)) as f32);
                }
            }
        }
        // A centre is read a whole vector at a time.
        centers.extend([0.0; GROUP]);
        Self { fans, centers, sides }
    }

    #[inline(always)]
    fn center(&self, fan: usize, dims: usize) -> &[f64] {
        &self.centers[fan * dims..][..dims]
    }
}
