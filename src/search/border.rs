//! Finds the queries whose neighbours may lie in other cells.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::index::kd_tree::LEAF;
use pknn_kernels::partition::{SupportArea, Surroundings};
use pknn_udfs::Support;

use super::cell_access::EARLY_ROWS;
use super::handover::{Bounds, OpenLeaves, bounds, open_leaves};
use super::slices::{Costs, Slice, Slicer, queries_of, whole};
use super::{Limits, Request, Search};
use crate::rows::{Coordinates, Rows};
use crate::runtime::{Counter, Partition};
use crate::search::cells::{CellId, IndexedRows};

pub(super) const BOUNDS_SENT: Counter = Counter("bounds_sent");

/// What noting one crossed cell costs; a bound may cross them all.
const CROSSING_BYTES: usize = 32;
/// Queries from which the median radius is taken.
const MEDIAN_SAMPLE: usize = 255;

pub(super) struct Border<'a> {
    pub partition: &'a Partition<'a>,
    pub search: &'a Search,

    pub home: CellId,
    pub cell: &'a IndexedRows,
    pub surroundings: Surroundings<'a>,
}

/// The queries of one slice whose balls reach other cells.
#[derive(Default)]
struct Crossings {
    queries: Vec<usize>,
    /// Balls for the cell's area, as a query and its radius.
    covered: Vec<(usize, f64)>,
    bounds: Vec<(CellId, u32, f64)>,
}

impl Border<'_> {
    /// Sends the queries' bounds, or widens `area` to hold them.
    pub fn announce(&self, queries: &IndexedRows, area: &mut Option<SupportArea>) -> Result<()> {
        let (partition, search, coordinates) =
            (self.partition, self.search, &queries.rows().coordinates);
        let (metric, largest_covered) =
            (search.directory.metric, self.largest_covered(coordinates)?);
        let per_query =
            self.surroundings.len() * CROSSING_BYTES + coordinates.bytes() / coordinates.len();
        let mut border = self.border(queries)?;
        // In a radius join, the border also says which rows other cells may need.
        if search.limits.k.is_some() {
            border = search.asked_among(queries.rows(), border);
        }
        let mut slicer = self.slicer(border, per_query);
        let (mut is_open, mut open_queries, mut scratch) =
            (vec![false; coordinates.len().div_ceil(LEAF)], 0, Vec::new());
        while let Some(wave) = slicer.next_wave() {
            let mut by_cell: BTreeMap<CellId, (Vec<u32>, Vec<f64>)> = BTreeMap::new();
            for crossings in partition.compute_each(wave, |slice| {
                self.crossings(queries.rows(), &slice, largest_covered)
            })? {
                open_queries += crossings.queries.len();
                crossings.queries.into_iter().for_each(|query| is_open[query / LEAF] = true);
                for (query, radius) in crossings.covered {
                    self.surroundings.cover(
                        area,
                        coordinates.stored(metric).row(query, &mut scratch),
                        metric.reach(radius),
                    );
                }
                for (other, query, radius) in crossings.bounds {
                    by_cell.entry(other).or_default().extend([(query, radius)]);
                }
            }
            for (other, (rows, radii)) in by_cell {
                partition.count(BOUNDS_SENT, rows.len());
                let block = Bounds {
                    centers: coordinates.take(&UInt32Array::from(rows))?,
                    radii: radii.into(),
                };
                partition.send(
                    search.directory.cell(other).partition,
                    bounds(other).part(self.home.0),
                    &block,
                )?;
            }
        }
        partition.count(EARLY_ROWS, coordinates.len() - open_queries);
        partition.keep(open_leaves(self.home), &OpenLeaves { is_open: is_open.into() })
    }

    fn slicer(&self, runs: Slice, per_query: usize) -> Slicer {
        let Search { limits, workspace, .. } = *self.search;
        let limits = Limits { k: limits.k.or(Some(1)), ..limits.without_ties() };
        Slicer::new(
            self.partition,
            workspace,
            limits,
            Costs { per_query, ..Costs::default() },
            runs,
        )
    }

    /// The radius of each query's bound.
    fn radii(
        &self,
        coordinates: &Coordinates,
        slice: &[Range<usize>],
        is_own: bool,
    ) -> Result<Vec<f64>> {
        let limits = self.search.limits.without_ties();
        if limits.k.is_none() {
            return Ok(queries_of(slice).map(|_| limits.max_distance).collect());
        }
        let request = Request { is_own, limits, ..self.search.request(coordinates, slice) };
        let found = request.search_all(self.partition, self.cell)?;
        Ok(found.lists().map(|list| limits.radius(&found.distances[list])).collect())
    }

    /// As [`radii`](Self::radii), for any number of queries.
    fn all_radii(&self, coordinates: &Coordinates, runs: Slice, is_own: bool) -> Result<Vec<f64>> {
        let (mut slicer, mut radii) = (self.slicer(runs, 0), Vec::new());
        while let Some(wave) = slicer.next_wave() {
            radii.extend(
                self.partition
                    .compute_each(wave, |slice| self.radii(coordinates, &slice, is_own))?
                    .concat(),
            );
        }
        Ok(radii)
    }

    /// The runs of queries that boxes alone cannot keep inside the cell.
    fn border(&self, queries: &IndexedRows) -> Result<Slice> {
        let (search, coordinates) = (self.search, &queries.rows().coordinates);
        let Some(boxes) = queries.boxes() else { return Ok(whole(0..coordinates.len())) };
        let metric = search.directory.metric;
        let mut leaf_radii = Vec::new();
        if !search.is_self_join {
            let firsts = coordinates.take(&UInt32Array::from_iter_values(
                (0..coordinates.len() as u32).step_by(LEAF),
            ))?;
            leaf_radii = self.all_radii(&firsts, whole(0..firsts.len()), false)?;
        }
        let enough_within =
            |rows: Range<usize>, is_spread: bool| match leaf_radii.get(rows.start / LEAF) {
                Some(&radius) => metric.reach(radius),
                None if search.limits.passes_zero && !is_spread => f64::INFINITY,
                None if search.limits.k.is_some_and(|k| k < rows.len()) => 0.0,
                None => f64::INFINITY,
            };
        self.partition.compute(|| {
            Ok(self.surroundings.border(
                boxes,
                metric.reach(search.limits.max_distance),
                enough_within,
            ))
        })
    }

    /// The area holds the balls up to this radius; the others are sent one by one.
    fn largest_covered(&self, coordinates: &Coordinates) -> Result<f64> {
        let search = self.search;
        Ok(match search.support {
            // Every ball has the same radius, and every row inside one is a neighbour.
            _ if search.limits.k.is_none() => f64::MAX,
            Support::Row => 0.0,
            Support::Cell { max_k_distance: Some(distance) } => distance,
            Support::Cell { max_k_distance: None } => {
                let sample = (0..coordinates.len())
                    .step_by(coordinates.len().div_ceil(MEDIAN_SAMPLE))
                    .map(|row| row..row + 1);
                let mut radii =
                    self.all_radii(coordinates, sample.collect(), search.is_self_join)?;
                radii.sort_by(f64::total_cmp);
                f64::MAX.min(2.0 * radii[radii.len() / 2])
            }
        })
    }

    fn crossings(
        &self,
        queries: &Rows,
        slice: &[Range<usize>],
        largest_covered: f64,
    ) -> Result<Crossings> {
        let (search, coordinates) = (self.search, &queries.coordinates);
        let (metric, mut crossings) = (search.directory.metric, Crossings::default());
        let (stored, mut scratch, mut earlier) =
            (coordinates.stored(metric), Vec::new(), Vec::new());
        let (mut crosses, mut last_query) = (false, None);
        for (query, radius) in
            queries_of(slice).zip(self.radii(coordinates, slice, search.is_self_join)?)
        {
            let center = stored.row(query, &mut scratch);
            // Copies of a location have the same bound, so the first serves a run of them, even
            // from another slice.
            let original = query.checked_sub(1).filter(|&before| {
                stored.row(before, &mut earlier) == center
                    && coordinates.key(before) == coordinates.key(query)
                    && (search.limits.k.is_none() || search.is_asked(queries, before))
            });
            if original.is_none() || original != last_query {
                let mut crossed =
                    self.surroundings.crossed(center, metric.reach(radius)).peekable();
                crosses = crossed.peek().is_some();
                // An area would bring in every copy of a location, where a bound brings k.
                let is_pile = radius == 0.0 && search.limits.k.is_some();
                match original {
                    Some(_) => {}
                    None if crosses && !is_pile && radius <= largest_covered => {
                        crossings.covered.push((query, radius));
                    }
                    None => crossings
                        .bounds
                        .extend(crossed.map(|other| (CellId(other), query as u32, radius))),
                }
            }
            last_query = Some(query);
            if crosses {
                crossings.queries.push(query);
            }
        }
        Ok(crossings)
    }
}
