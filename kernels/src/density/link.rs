//! Joins the sets of rows that lie within a distance, without listing the pairs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use crate::index::kd_tree::{KdTreeView, NodeSets};
use crate::index::{Base, Index, Kernel, NO_ELEMENT, Queries, UnionFind};
use crate::points::{Points, Stored};
use crate::random::hash;

/// Queries in one task.
const QUERIES_AT_ONCE: usize = 256;
/// A row with fewer others within reach has all its links made by one search.
pub const FIRST_LINKS: usize = 16;

/// Rows, each with its element of a [`UnionFind`].
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub rows: Stored<'a>,
    pub elements: &'a [u32],
}

impl Members<'_> {
    fn taking_part(self) -> Vec<u32> {
        (0..)
            .zip(self.elements)
            .filter(|&(_, &element)| element != NO_ELEMENT)
            .map(|(row, _)| row)
            .collect()
    }
}

/// What the joins within one distance share.
pub struct Linking<'a> {
    pub eps: f64,
    pub union_find: &'a UnionFind,
    /// Once this is true, work is skipped and the sets are incomplete.
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
    pub distances_computed: AtomicU64,
}

impl Linking<'_> {
    /// Joins the `elements` of an index's rows with those of `others`, or else with each other.
    pub fn link(&self, index: &Index, base: Base, elements: &[u32], others: Option<Members>) {
        let held = Members { rows: base.rows, elements };
        let (asking, is_own) = (others.unwrap_or(held), others.is_none());
        if let Some(tree) = index.kd_tree() {
            return tree.with_view(base, |tree| self.link_in_tree(tree, elements, asking, is_own));
        }
        let crowded = self.link_nearest(
            (index, base, elements),
            asking,
            &asking.taking_part(),
            is_own,
            FIRST_LINKS,
        );
        let candidates = if is_own { crowded.clone() } else { held.taking_part() };
        self.link_by_halves(base, [asking, held], [crowded, candidates], is_own);
    }

    fn link_in_tree(&self, tree: KdTreeView, elements: &[u32], asking: Members, is_own: bool) {
        let (sets, rows) =
            (NodeSets::new(tree.boxes, elements, self.union_find), asking.elements.len());
        let task = |first: usize| {
            let rows = first..rows.min(first + QUERIES_AT_ONCE);
            if !(self.is_cancelled)() {
                let values = asking.rows.slice(rows.clone()).widen();
                let points = Points::new(&values, tree.points.dims());
                let queries =
                    Queries { points, radii: None, first_own_row: is_own.then_some(first) };
                self.distances_computed.fetch_add(
                    tree.link(&sets, queries, &asking.elements[rows], self.eps),
                    Relaxed,
                );
            }
        };
        match rows {
            ..=QUERIES_AT_ONCE => task(0),
            // In order, so that the rows before a query are mostly joined already.
            _ => (0..rows).step_by(QUERIES_AT_ONCE).par_bridge().for_each(task),
        }
    }

    /// Joins each of `queries` with its k nearest rows. Returns those that have as many.
    fn link_nearest(
        &self,
        (index, base, elements): (&Index, Base, &[u32]),
        asking: Members,
        queries: &[u32],
        is_own: bool,
        k: usize,
    ) -> Vec<u32> {
        let tasks = queries.par_chunks(QUERIES_AT_ONCE).filter(|_| !(self.is_cancelled)());
        tasks
            .flat_map_iter(|queries| {
                let values = asking.rows.take(queries.iter().copied());
                let (points, own_row) = (Points::new(&values, base.rows.dims()), |at: usize| {
                    is_own.then(|| queries[at] as usize)
                });
                let found = index.nearest_within(base, points, own_row, (k, self.eps));
                self.distances_computed.fetch_add(found.distances_computed, Relaxed);
                let mut full = Vec::new();
                for (&query, list) in queries.iter().zip(found.lists()) {
                    full.extend((list.len() == k).then_some(query));
                    for element in found.rows[list].iter().map(|&row| elements[row as usize]) {
                        if element != NO_ELEMENT {
                            self.union_find.join(asking.elements[query as usize], element);
                        }
                    }
                }
                full
            })
            .collect()
    }

    /// Splits the sets into two halves at random, and looks for one link from each row to the other
    /// half, where any that it finds is new. Once there is none, each half is a problem of its own.
    /// No pair within one set is ever compared.
    fn link_by_halves(
        &self,
        base: Base,
        sides: [Members; 2],
        rows: [Vec<u32>; 2],
        is_symmetric: bool,
    ) {
        let root = |side: usize, row: u32| self.union_find.root(sides[side].elements[row as usize]);
        let (mut pending, mut round) = (vec![rows], 0);
        while let Some(rows) = pending.pop().filter(|_| !(self.is_cancelled)()) {
            let mut roots =
                (0..2).flat_map(|side| rows[side].iter().map(move |&row| root(side, row)));
            let first = roots.next();
            if rows.iter().any(Vec::is_empty) || roots.all(|other| Some(other) == first) {
                continue;
            }
            round += 1;
            let [(asking_a, asking_b), (held_a, held_b)]: [(Vec<u32>, Vec<u32>); 2] =
                [0, 1].map(|side| {
                    rows[side]
                        .iter()
                        .partition(|&&row| hash(round, root(side, row).into()) & 1 == 0)
                });
            if self.link_across(base, sides, &asking_a, &held_b)
                | (!is_symmetric && self.link_across(base, sides, &asking_b, &held_a))
            {
                pending.push(rows);
            } else {
                pending.extend([[asking_a, held_a], [asking_b, held_b]]);
            }
        }
    }

    /// Returns whether any of `queries` has one of `rows` within reach.
    fn link_across(
        &self,
        base: Base,
        [asking, held]: [Members; 2],
        queries: &[u32],
        rows: &[u32],
    ) -> bool {
        if queries.is_empty() || rows.is_empty() {
            return false;
        }
        let (dims, ids) = (base.rows.dims(), &|a: usize, b: usize| a.cmp(&b));
        let kernel = Kernel::for_scans(base.metric).for_rows(base.metric, rows.len());
        let arranged = kernel
            .arrange(Stored::Wide(Points::new(&held.rows.take(rows.iter().copied()), dims)), ids);
        let rows = arranged.order.iter().map(|&at| rows[at as usize]);
        let (values, elements): (_, Vec<_>) =
            (held.rows.take(rows.clone()), rows.map(|row| held.elements[row as usize]).collect());
        let base = Base { rows: Stored::Wide(Points::new(&values, dims)), ids, ..base };
        let index = Index::open(base.rows, base.metric, &arranged.block_ends);
        !self.link_nearest((&index, base, &elements), asking, queries, false, 1).is_empty()
    }
}
