//! One query's nearest rows, where very many at different locations are equally far.
//!
//! Ties go to the lower id. So a node is of no use if its box is no nearer than the k-th row, and its
//! least id comes later.

use super::boxes::Node;
use super::view::KdTreeView;
use crate::index::search::{Neighbor, Shortlist, Wanted};

impl KdTreeView<'_> {
    /// `list` has been reset, and `wanted` takes no ties. Returns how many rows it measured.
    pub(super) fn search_among_ties(
        self,
        query: &[f64],
        wanted: Wanted,
        list: &mut Shortlist,
    ) -> u64 {
        let Self { points, boxes, ids, metric, .. } = self;
        let (first_rows, mut corner) = (boxes.first_rows_by_id(ids), query.to_vec());
        // No row of the node comes before this.
        let mut best_of = |node: Node| {
            for ((x, &own), &[low, high]) in corner.iter_mut().zip(query).zip(boxes.sides(node)) {
                *x = own.max(low).min(high);
            }
            let distance = metric.least_distance(query, &corner);
            (Neighbor { distance, row: first_rows[boxes.position(node)] }, node)
        };
        let (mut pending, mut kth, mut measured) = (vec![best_of(boxes.root())], None, 0);
        let is_after = |row: &Neighbor, kth: &Option<Neighbor>| {
            kth.is_some_and(|kth| row.compare(&kth, ids).is_gt())
        };
        while let Some((best, node)) = pending.pop() {
            if best.distance > list.radius || is_after(&best, &kth) {
                continue;
            }
            if node.level > 0 {
                let (left, first) = (node.left_child(), pending.len());
                let children = [left, left.sibling()].into_iter().filter(|&it| boxes.exists(it));
                pending.extend(children.map(&mut best_of));
                pending[first..].sort_unstable_by(|a, b| b.0.compare(&a.0, ids));
                continue;
            }
            for row in boxes.rows(node) {
                let found =
                    Neighbor { distance: metric.distance(query, points.row(row)), row: row as u32 };
                if !is_after(&found, &kth) && list.offer(found, wanted, ids) {
                    kth = list.found.last().copied();
                }
                measured += 1;
            }
        }
        measured
    }
}
