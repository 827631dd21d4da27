//! Joins sets during a walk, which passes over any node whose rows are in the query's set already.

use std::array::from_fn;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::ball::Ball;
use super::boxes::{Boxes, LEAF, Node};
use super::view::KdTreeView;
use super::walk::{Collector, Walk, specialized};
use crate::index::search::{NO_ELEMENT, Queries, UnionFind};
use crate::points::{Points, load_group};
use crate::simd::{F64s, GROUP, Simd, Vector};

/// Of a node whose rows were in several sets when last looked at.
const SEVERAL: u32 = NO_ELEMENT - 1;

/// For each node, an element of the one set that holds all its rows' elements, once there is one.
pub(crate) struct NodeSets<'a> {
    boxes: &'a Boxes,
    elements: &'a [u32],
    union_find: &'a UnionFind,
    sets: Vec<AtomicU32>,
}

impl<'a> NodeSets<'a> {
    pub fn new(boxes: &'a Boxes, elements: &'a [u32], union_find: &'a UnionFind) -> Self {
        let sets = (0..=boxes.position(boxes.root())).map(|_| AtomicU32::new(SEVERAL)).collect();
        let all = Self { boxes, elements, union_find, sets };
        (0..elements.len()).step_by(LEAF).for_each(|row| all.review_upwards(Node::leaf_of(row)));
        all
    }

    #[inline]
    fn known(&self, node: Node) -> u32 {
        if self.boxes.exists(node) {
            self.sets[self.boxes.position(node)].load(Relaxed)
        } else {
            NO_ELEMENT
        }
    }

    /// Looks one level down, if the node had several sets.
    #[inline]
    fn review(&self, node: Node) -> u32 {
        let set = match self.known(node) {
            SEVERAL if node.level == 0 => self.common(&self.elements[self.boxes.rows(node)]),
            SEVERAL => self.common(
                &[node.left_child(), node.left_child().sibling()].map(|child| self.known(child)),
            ),
            known => return known,
        };
        if set != SEVERAL {
            self.sets[self.boxes.position(node)].store(set, Relaxed);
        }
        set
    }

    #[inline]
    fn common(&self, elements: &[u32]) -> u32 {
        let mut common = NO_ELEMENT;
        for &element in elements.iter().filter(|&&element| element != NO_ELEMENT) {
            let root =
                if element == SEVERAL { return SEVERAL } else { self.union_find.root(element) };
            if common != NO_ELEMENT && common != root {
                return SEVERAL;
            }
            common = root;
        }
        common
    }

    fn review_upwards(&self, mut node: Node) {
        while self.review(node) != SEVERAL && node.level < self.boxes.root().level {
            node = node.parent();
        }
    }
}

impl KdTreeView<'_> {
    /// Joins the queries' `elements` with those of the rows within `eps`; the tree's own rows look
    /// only at those before them. Returns the number of distances computed.
    pub(crate) fn link(self, sets: &NodeSets, queries: Queries, elements: &[u32], eps: f64) -> u64 {
        specialized!(link(self, sets, queries, elements, eps))
    }
}

#[inline(always)]
fn link<S: Simd, const METRIC: usize, const DIMS: usize>(
    simd: S,
    tree: KdTreeView,
    sets: &NodeSets,
    queries: Queries,
    elements: &[u32],
    eps: f64,
) -> u64 {
    let (mut walk, ball) = (Walk::<S, METRIC, DIMS>::new(simd, tree), Ball::new(simd, tree, eps));
    for (group, elements) in queries.chunks(GROUP).zip(elements.chunks(GROUP)) {
        let roots: [u32; GROUP] = from_fn(|lane| match elements.get(lane) {
            None | Some(&NO_ELEMENT) => NO_ELEMENT,
            Some(&element) => sets.union_find.root(element),
        });
        if roots == [NO_ELEMENT; GROUP] {
            continue;
        }
        let limit = ball
            .outer
            .min(simd.load(roots.map(|root| if root == NO_ELEMENT { 0.0 } else { f64::INFINITY })));
        let end = group.first_own_row.map_or(usize::MAX, |row| row + GROUP);
        let own_leaf = group.first_own_row.map(Node::leaf_of);
        load_group(simd, group.points, 0, &mut walk.axes);
        let mut link = Link { ball: &ball, centers: group.points, sets, roots, limit, end };
        walk.visit_from(own_leaf.unwrap_or(tree.boxes.root()), &mut link);
        own_leaf.into_iter().for_each(|leaf| sets.review_upwards(leaf));
    }
    walk.rows_scanned * GROUP as u64
}

struct Link<'a, S: Simd> {
    ball: &'a Ball<'a, S>,
    centers: Points<'a>,
    sets: &'a NodeSets<'a>,
    /// Of each lane's set. Another thread may outdate one, which costs only a needless join.
    roots: [u32; GROUP],
    limit: F64s<S>,
    /// Rows from here on make their own links.
    end: usize,
}

impl<S: Simd> Link<'_, S> {
    #[inline(always)]
    fn lanes_outside(&self, root: u32) -> u32 {
        (0..GROUP).fold(0, |lanes, lane| lanes | u32::from(self.roots[lane] != root) << lane)
    }
}

impl<S: Simd> Collector<S> for Link<'_, S> {
    #[inline(always)]
    fn limit(&self) -> F64s<S> {
        self.limit
    }

    #[inline(always)]
    fn enters(&self, node: Node, gap: F64s<S>) -> bool {
        let lanes = gap.below(self.limit);
        lanes != 0
            && self.sets.boxes.rows(node).start < self.end
            && match self.sets.review(node) {
                SEVERAL => true,
                NO_ELEMENT => false,
                element => lanes & self.lanes_outside(self.sets.union_find.root(element)) != 0,
            }
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [F64s<S>; N]) {
        let NodeSets { elements, union_find, .. } = self.sets;
        for (row, estimate) in (first_row..).zip(estimates) {
            let near = estimate.below(self.limit);
            if near == 0 || elements[row] == NO_ELEMENT {
                continue;
            }
            let mut root = union_find.root(elements[row]);
            let near = near & self.lanes_outside(root);
            let mut lanes = near & estimate.below(self.ball.inner)
                | self.ball.barely_holds(self.centers, row, estimate, near);
            while lanes != 0 {
                let old = [self.roots[lanes.trailing_zeros() as usize], root];
                root = union_find.join(old[0], old[1]);
                self.roots =
                    self.roots.map(|own| if own == old[0] || own == old[1] { root } else { own });
                lanes &= self.lanes_outside(root);
            }
        }
    }
}
