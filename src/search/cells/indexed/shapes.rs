//! A cell whose rows are searched as shapes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion::error::Result;
use pknn_kernels::shapes::{ShapeIndex, ShapeQueries};
use pknn_kernels::{Metric, Neighbors, TooManyPairs, Wanted};
use pknn_udfs::geometry::WkbWriter;

use super::{Arranged, Asked, IndexedRows, Indexes, LARGE_GROUP_ROWS};
use crate::rows::Coordinates;

impl IndexedRows {
    pub fn open_shapes(arranged: Arranged, metric: Metric) -> Result<Self> {
        let (rows, by_id) =
            (&arranged.rows, arranged.rows.payload.id_order(&arranged.rows.payload)?);
        let large =
            arranged.groups().filter(|group| group.len() >= LARGE_GROUP_ROWS.min(rows.len()));
        let open = |group: Range<usize>| {
            let start = group.start;
            (
                start,
                ShapeIndex::open(rows.coordinates.shapes(metric).slice(group), &|a, b| {
                    by_id(start + a, start + b)
                }),
            )
        };
        let indexes = Indexes { shapes: Some(large.map(open).collect()), ..Indexes::default() };
        Self::new(arranged, metric, Arc::new(indexes))
    }

    pub(super) fn is_shaped(&self) -> bool {
        self.indexes.shapes.is_some()
    }

    pub(super) fn search_shapes(
        &self,
        asked: &Asked,
        run: Range<usize>,
        group: &Range<usize>,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let (start, shapes) =
            (group.start, self.rows().coordinates.shapes(self.metric).slice(group.clone()));
        let ids = &|a, b| (self.id_order)(start + a, start + b);
        let queries = ShapeQueries {
            radii: asked.radii_of(&run),
            first_own_row: asked.is_own.then(|| run.start - start),
            points: asked.coordinates.shapes(self.metric).slice(run),
        };
        match self.indexes.shapes.as_ref().and_then(|all| all.get(&start)) {
            Some(index) => index.search((shapes, ids), queries, wanted, out),
            None => ShapeIndex::open(shapes, ids).search((shapes, ids), queries, wanted, out),
        }
    }

    /// For each pair that some `queries` have `found` here, the neighbour's nearest point as WKB.
    pub fn nearest_points(
        &self,
        (table, queries): (&Coordinates, impl Iterator<Item = usize>),
        found: &Neighbors,
    ) -> ArrayRef {
        let (asking, held) =
            (table.shapes(self.metric), self.rows().coordinates.shapes(self.metric));
        let pairs = queries.zip(found.lists()).flat_map(|(query, list)| {
            found.rows[list].iter().map(move |&row| (query, row as usize))
        });
        let points = pairs.map(|(query, row)| {
            Some(WkbWriter::point(asking.get(query).nearest_point(&held.get(row))))
        });
        Arc::new(LargeBinaryArray::from_iter(points))
    }
}
