//! Which other cells a wave of queries must search: those that a query both reaches and may admit a row of.

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::{BoundingBox, Points};

use super::Condition;
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, mailbox};
use crate::search::{CellId, Directory, Search};

/// The cell's rows with the least and the greatest value of each key, and one more.
fn extremes(cell: CellId) -> Mailbox<Payload> {
    mailbox!("extremes").cell(cell.0)
}

pub(crate) fn share_extremes(
    partition: &Partition,
    condition: &Condition,
    home: CellId,
    rows: &Payload,
) -> Result<()> {
    let keys = partition.compute(|| condition.keys_of(rows))?.keys;
    let chosen = keys.iter().flat_map(|key| key.extremes()).chain([0]);
    partition.share(extremes(home), &rows.take(&UInt32Array::from_iter_values(chosen))?)
}

pub(crate) struct Visits<'a> {
    partition: &'a Partition<'a>,
    search: &'a Search,
    condition: &'a Condition,
    queries: Rows,
    /// Embedded, unless no box can rule a row out.
    points: Option<Vec<f64>>,
    /// Each query's length from the first.
    offsets: Vec<f64>,
    /// With their lengths from the first query, the nearest last.
    pending: Vec<(f64, CellId)>,
}

impl<'a> Visits<'a> {
    pub fn new(
        partition: &'a Partition,
        (search, condition): (&'a Search, &'a Condition),
        queries: Rows,
        cells: impl Iterator<Item = CellId>,
    ) -> Self {
        let (metric, dims) = (search.directory.metric, queries.coordinates.dims());
        let has_boxes = metric.is_geometric() && queries.coordinates.sparse().is_none();
        let points = has_boxes.then(|| queries.coordinates.stored(metric).widen().into_owned());
        let from_first = |bounds: &BoundingBox| {
            points.as_ref().map_or(0.0, |all| bounds.length_to(&all[..dims], metric))
        };
        let mut pending = Vec::from_iter(
            cells.map(|cell| (from_first(&search.directory.cell(cell).contents.bounds), cell)),
        );
        pending.sort_by(|a, b| b.0.total_cmp(&a.0));
        let offsets = points.as_ref().map_or_else(Vec::new, |all| {
            let first = BoundingBox::around(Points::new(&all[..dims], dims));
            all.chunks(dims).map(|point| first.length_to(point, metric)).collect()
        });
        Self { partition, search, condition, queries, points, offsets, pending }
    }

    /// The nearest cell that is still of use to queries with these `radii`.
    pub fn next(&mut self, mut radii: Vec<f64>) -> Result<Option<CellId>> {
        let (directory, dims) = (&self.search.directory, self.queries.coordinates.dims());
        let floors = self.condition.floors(&self.queries.payload, &mut radii)?;
        let reach = |query: usize| directory.trusted_reach(radii[query].max(0.0));
        let open = Vec::from_iter((0..radii.len()).filter(|&query| floors[query] < f64::INFINITY));
        let farthest = self.points.as_ref().map_or(f64::INFINITY, |_| {
            open.iter().map(|&query| self.offsets[query] + reach(query)).fold(0.0, f64::max)
        });
        while let Some((_, cell)) =
            self.pending.pop_if(|(length, _)| *length <= farthest * (1.0 + Directory::MARGIN))
        {
            let bounds = &directory.cell(cell).contents.bounds;
            let reaches = |&&query: &&usize| {
                self.points.as_ref().is_none_or(|all| {
                    bounds.length_to(&all[query * dims..][..dims], directory.metric) <= reach(query)
                })
            };
            let near = UInt32Array::from_iter_values(
                open.iter().filter(reaches).map(|&query| query as u32),
            );
            for rows in self.partition.read_shared(extremes(cell)).take_while(|_| !near.is_empty())
            {
                let group = self.condition.keys_of(&rows?)?;
                let intervals =
                    self.condition.intervals(&group, &self.queries.payload.take(&near)?)?;
                if (0..near.len()).any(|query| {
                    group.keys.iter().zip(&intervals).all(|(key, all)| key.may_meet(all[query]))
                }) {
                    return Ok(Some(cell));
                }
            }
        }
        Ok(None)
    }
}
