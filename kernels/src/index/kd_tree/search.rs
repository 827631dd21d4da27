//! The nearest rows of each query: estimates find them, reported distances order them.

use super::boxes::Node;
use super::gather::Gather;
use super::top_k::{TopK, row_mask};
use super::view::KdTreeView;
use super::walk::{Walk, limits, specialized};
use crate::index::search::{Neighbor, Neighbors, Queries, TooManyPairs, Wanted};
use crate::metric::{Margin, Metric};
use crate::points::load_group;
use crate::simd::{GROUP, Simd, Vector};

/// A sorted top k costs k steps for each row met; above this, buffering is cheaper.
const MAX_SORTED_K: usize = 128;

impl KdTreeView<'_> {
    /// Appends each query's list. The tree is not empty.
    pub(crate) fn search(
        self,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        specialized!(search(self, queries, wanted, out))
    }
}

#[inline(always)]
fn search<'a, S: Simd, const METRIC: usize, const DIMS: usize>(
    simd: S,
    tree: KdTreeView<'a>,
    queries: Queries<'a>,
    wanted: Wanted,
    out: &mut Neighbors,
) -> Result<(), TooManyPairs> {
    let (metric, rows) = (Metric::ALL[METRIC], tree.points.len());
    let overwritten = (row_mask(rows) + 1) as f64 * f64::EPSILON;
    let margin = Margin::new(metric, tree.points.dims(), 4.0 * overwritten);
    let mut walk = Walk::<S, METRIC, DIMS>::new(simd, tree);
    let mut top =
        (wanted.k <= MAX_SORTED_K).then(|| TopK::new(simd, margin, wanted.k.min(rows), rows));
    let mut gather = Gather::new(simd, tree, margin, queries, wanted.counting_own_row(queries));
    let mut gathered = Vec::new();
    let mut gathered_for = None;
    let mut list = Vec::new();

    let mut first = 0;
    while first < queries.points.len() {
        // A group of the tree's own rows lies in one half of a leaf.
        let size = GROUP - queries.first_own_row.map_or(0, |row| (row + first) % GROUP);
        let group = queries.slice(first..queries.points.len().min(first + size));
        first += size;
        let start = group.first_own_row.map_or(tree.boxes.root(), Node::leaf_of);
        let radii = group.group_radii();
        let reach = if group.radii.is_some() {
            limits(simd, margin, radii)
        } else {
            simd.splat(f64::INFINITY)
        };
        load_group(simd, group.points, 0, &mut walk.axes);

        let (contested, limit) = match &mut top {
            Some(top) => {
                top.reset(reach, group.first_own_row);
                walk.visit_from(start, top);
                (top.contested(), top.rival_limit())
            }
            None => (u32::MAX, reach),
        };
        let (rival_limits, mut limit) = (*limit.lanes(), *limit.lanes());
        if contested != 0 {
            for lane in 0..GROUP {
                let query = (lane < group.points.len() && contested >> lane & 1 == 1)
                    .then(|| (group.points.row(lane), radii[lane]));
                if query.is_none() || query == gathered_for {
                    limit[lane] = 0.0;
                } else {
                    gathered_for = query;
                }
            }
            gather.reset(group, simd.load(limit), top.is_some());
            if !gather.is_among_ties {
                walk.visit_from(start, &mut gather);
            }
            gather.outcome?;
        }

        for lane in 0..group.points.len() {
            if let Some(top) = top.as_ref().filter(|_| contested >> lane & 1 == 0) {
                let query = &group.points.row(lane)[..walk.dims()];
                let rows = top.rows(lane, rival_limits[lane]);
                order_exactly(tree, metric, query, radii[lane], rows, &mut list);
                if list.len() > wanted.k {
                    let last = list[wanted.k - 1].distance;
                    let tied =
                        list[wanted.k..].iter().filter(|it| wanted.ties && it.distance == last);
                    list.truncate(wanted.k + tied.count());
                }
                out.push_list(&list);
            } else {
                if limit[lane] > 0.0 {
                    if gather.is_among_ties {
                        out.distances_computed += gather.search_among_ties(lane);
                    }
                    gather.finish(lane, &mut gathered);
                }
                out.push_others(&gathered, group.first_own_row.map(|row| row + lane), wanted)?;
            }
        }
        if let Some(top) = top.as_mut().filter(|_| contested.count_ones() as usize > GROUP / 2) {
            top.adapt_to_ties();
        }
    }
    out.distances_computed += walk.rows_scanned * GROUP as u64;
    Ok(())
}

/// Lists those of `rows` that are within `radius`, by reported distance and id.
#[inline(always)]
fn order_exactly(
    tree: KdTreeView,
    metric: Metric,
    query: &[f64],
    radius: f64,
    rows: impl Iterator<Item = usize>,
    list: &mut Vec<Neighbor>,
) {
    list.clear();
    let (mut previous, mut in_order) = (-1.0, true);
    for row in rows {
        let distance =
            metric.distance(query, &tree.points.values()[row * query.len()..][..query.len()]);
        if distance <= radius {
            in_order &= previous < distance;
            previous = distance;
            list.push(Neighbor { distance, row: row as u32 });
        }
    }
    if !in_order {
        list.sort_unstable_by(|a, b| a.compare(b, tree.ids));
    }
}
