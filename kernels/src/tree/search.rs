//! The k nearest rows of each query: estimates find them, reported distances order them.

use std::ops::Range;

use fearless_simd::{Simd, dispatch, f64x8, prelude::*};

use super::gather::Gather;
use super::top_k::TopK;
use super::walk::{Margin, Walk};
use super::{LEAF, Node, Tree};
use crate::neighbors::Candidate;
use crate::simd::{GROUP, load_group};
use crate::{Neighbors, Points, distance};

/// A sorted top k costs k steps for each row met; above this, buffering is cheaper.
const MAX_SORTED_K: usize = 128;

#[derive(Clone, Copy)]
struct Queries<'a> {
    points: Points<'a>,
    radii: Option<&'a [f64]>,
    /// If the queries are rows of the tree, the first of them.
    first_own_row: Option<usize>,
}

impl Tree<'_> {
    /// Appends the k nearest other rows of each of `rows`, which start at a leaf's first row.
    pub fn search_own(&self, rows: Range<usize>, k: usize, out: &mut Neighbors) {
        assert!(rows.start.is_multiple_of(LEAF), "queries must start at a leaf");
        let first_own_row = Some(rows.start);
        self.run(Queries { points: self.points.slice(rows), radii: None, first_own_row }, k, out);
    }

    /// Appends the k nearest rows of each query, no farther than its radius if it has one.
    ///
    /// Fastest when consecutive queries lie close together.
    pub fn search(&self, points: Points, radii: Option<&[f64]>, k: usize, out: &mut Neighbors) {
        self.run(Queries { points, radii, first_own_row: None }, k, out);
    }

    fn run(&self, queries: Queries, k: usize, out: &mut Neighbors) {
        let k = k.min(self.points.len());
        if k == 0 {
            out.ends.resize(out.ends.len() + queries.points.len(), out.rows.len());
            return;
        }
        let level = self.instructions.0;
        match self.points.dims() {
            2 => dispatch!(level, simd => search::<_, 2>(simd, *self, queries, k, out)),
            3 => dispatch!(level, simd => search::<_, 3>(simd, *self, queries, k, out)),
            _ => dispatch!(level, simd => search::<_, 0>(simd, *self, queries, k, out)),
        }
    }
}

#[inline(always)]
fn search<'a, S: Simd, const DIMS: usize>(
    simd: S,
    tree: Tree<'a>,
    queries: Queries<'a>,
    k: usize,
    out: &mut Neighbors,
) {
    let margin = Margin::new(&tree);
    let mut walk = Walk::<S, DIMS>::new(simd, tree);
    let mut top = (k <= MAX_SORTED_K).then(|| TopK::new(simd, margin, k));
    // Gathering counts the query's own row, so that equal queries can share one list.
    let wanted = k + usize::from(queries.first_own_row.is_some());
    let mut gather = Gather::new(simd, tree, margin, wanted);
    let mut gathered = Vec::new();
    let mut gathered_for = None;
    let mut list = Vec::new();

    for first in (0..queries.points.len()).step_by(GROUP) {
        let group = queries.points.slice(first..queries.points.len().min(first + GROUP));
        let first_own_row = queries.first_own_row.map(|row| row + first);
        let start = first_own_row.map_or(tree.boxes.root(), Node::leaf_of);
        let mut radii =
            f64x8::splat(simd, if queries.radii.is_some() { 0.0 } else { f64::INFINITY });
        if let Some(given) = queries.radii {
            radii.as_mut_slice()[..group.len()].copy_from_slice(&given[first..][..group.len()]);
        }
        load_group(simd, group, 0, &mut walk.axes);

        let (contested, mut limit) = match &mut top {
            Some(top) => {
                top.reset(radii, first_own_row);
                walk.visit_from(start, top);
                (top.contested(), top.rival_limit())
            }
            None => (u64::MAX, margin.beyond_distance(radii)),
        };
        if contested != 0 {
            for lane in 0..GROUP {
                let query = (lane < group.len() && contested >> lane & 1 == 1)
                    .then(|| (group.row(lane), radii[lane]));
                if query.is_none() || query == gathered_for {
                    limit[lane] = 0.0;
                } else {
                    gathered_for = query;
                }
            }
            gather.reset(group, radii, limit);
            walk.visit_from(start, &mut gather);
        }

        for lane in 0..group.len() {
            list.clear();
            if let Some(top) = top.as_ref().filter(|_| contested >> lane & 1 == 0) {
                let query = &group.row(lane)[..walk.dims()];
                order_exactly(tree, query, radii[lane], top.rows(lane), &mut list);
            } else {
                if limit[lane] > 0.0 {
                    gather.finish(lane, &mut gathered);
                }
                let own_row = first_own_row.map(|row| (row + lane) as u32);
                list.extend(gathered.iter().filter(|found| Some(found.row) != own_row).take(k));
            }
            out.push_list(&list);
        }
    }
    out.distances_computed += walk.rows_scanned * GROUP as u64;
}

/// Lists those of `rows` that are within `radius`, by reported distance and id.
#[inline(always)]
fn order_exactly(
    tree: Tree,
    query: &[f64],
    radius: f64,
    rows: impl Iterator<Item = usize>,
    list: &mut Vec<Candidate>,
) {
    let (mut previous, mut in_order) = (-1.0, true);
    for row in rows {
        let distance = distance(query, &tree.points.values()[row * query.len()..][..query.len()]);
        if distance <= radius {
            in_order &= previous < distance;
            previous = distance;
            list.push(Candidate { distance, row: row as u32 });
        }
    }
    if !in_order {
        list.sort_unstable_by(|a, b| a.compare(b, tree.ids));
    }
}
