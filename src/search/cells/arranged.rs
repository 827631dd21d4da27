//! Rows in the order that an index needs: group by group, and within a group as the kernel likes.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;

use datafusion::error::Result;
use pknn_kernels::index::inverted_order;
use pknn_kernels::index::kd_tree::{LEAF, slab_order};
use pknn_kernels::{Arrangement, Kernel, Metric, Points};

use crate::rows::{Coordinates, Payload, Rows};
use crate::runtime::block;

/// A smaller group is so cheap to open that it is not kept open.
pub(super) const LARGE_GROUP_ROWS: usize = 256;

#[derive(Clone)]
pub(crate) struct Arranged {
    pub rows: Rows,
    /// Groups are in the order of their keys.
    group_ends: ScalarBuffer<u32>,
    block_ends: ScalarBuffer<u32>,
}

impl Arranged {
    pub fn new(rows: Rows, metric: Metric, kernel: Kernel) -> Result<Self> {
        Self::in_slabs(rows, metric, kernel, |_| Ok(None))
    }

    /// If `slabs` gives each row a value, a tree is first cut by those, into slabs with that share of its rows.
    pub fn in_slabs(
        mut rows: Rows,
        metric: Metric,
        kernel: Kernel,
        slabs: impl Fn(&Payload) -> Result<Option<(Vec<Option<u64>>, f64)>>,
    ) -> Result<Self> {
        if kernel == Kernel::Unordered {
            return Ok(Self { rows, group_ends: Vec::new().into(), block_ends: Vec::new().into() });
        } else if rows.coordinates.is_grouped() {
            rows = rows.take(group_order(&rows.coordinates))?;
        }
        let (stored, by_id) =
            (rows.coordinates.stored(metric), rows.payload.id_order(&rows.payload)?);
        let slabs = if kernel == Kernel::KdTree { slabs(&rows.payload)? } else { None };
        let (mut order, mut group_ends, mut block_ends) = (Vec::new(), Vec::new(), Vec::new());
        while order.len() < rows.len() {
            let start = order.len();
            let group = start..rows.coordinates.run_end(start..rows.len());
            group_ends.push(group.end as u32);
            let ids = &|a, b| by_id(start + a, start + b);
            if let Some(sparse) = rows.coordinates.sparse() {
                order.extend(
                    inverted_order(sparse.slice(group), ids)
                        .into_iter()
                        .map(|row| start as u32 + row),
                );
                continue;
            }
            if group.len() <= LEAF && metric.is_geometric() {
                order.extend(group.map(|row| row as u32));
                continue;
            }
            let kernel = kernel.for_rows(metric, group.len());
            let arrangement = match &slabs {
                Some((values, share)) => {
                    let (points, slab_rows) =
                        (stored.slice(group.clone()).widen(), share * group.len() as f64);
                    let order = slab_order(
                        Points::new(&points, stored.dims()),
                        ids,
                        &values[group],
                        slab_rows as usize,
                    );
                    Arrangement { order, block_ends: Vec::new() }
                }
                None => kernel.arrange(stored.slice(group), ids),
            };
            block_ends.extend(arrangement.block_ends.into_iter().map(|end| start as u32 + end));
            if start == 0 {
                order = arrangement.order;
            } else {
                order.extend(arrangement.order.into_iter().map(|row| start as u32 + row));
            }
        }
        Ok(Self {
            rows: rows.take(order)?,
            group_ends: group_ends.into(),
            block_ends: block_ends.into(),
        })
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.group_ends.len()).map(|group| self.group(group))
    }

    fn group(&self, group: usize) -> Range<usize> {
        group.checked_sub(1).map_or(0, |before| self.group_ends[before]) as usize
            ..self.group_ends[group] as usize
    }

    pub(super) fn group_around(&self, row: usize) -> Range<usize> {
        self.group(self.group_ends.partition_point(|&end| end as usize <= row))
    }

    pub(super) fn group_with(&self, key: &[u8]) -> Option<Range<usize>> {
        let found = self
            .group_ends
            .binary_search_by(|&end| self.rows.coordinates.key(end as usize - 1).cmp(key));
        found.ok().map(|group| self.group(group))
    }

    /// Counted from the group's first row.
    pub(super) fn block_ends(&self, group: &Range<usize>) -> Vec<u32> {
        let up_to = |row| self.block_ends.partition_point(|&end| end as usize <= row);
        self.block_ends[up_to(group.start)..up_to(group.end)]
            .iter()
            .map(|end| end - group.start as u32)
            .collect()
    }
}

fn group_order(coordinates: &Coordinates) -> Vec<u32> {
    let mut rows: Vec<_> =
        (0..coordinates.len()).map(|row| (coordinates.group_hash(row), row as u32)).collect();
    rows.sort_unstable_by_key(|&(hash, _)| hash);
    for same_hash in rows.chunk_by_mut(|a, b| a.0 == b.0) {
        same_hash.sort_unstable_by_key(|&(_, row)| coordinates.key(row as usize));
    }
    rows.into_iter().map(|(_, row)| row).collect()
}

block!(Arranged { group_ends, block_ends, rows });
