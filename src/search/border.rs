//! Finds the queries whose neighbours may lie in other cells.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::index::kd_tree::LEAF;
use pknn_kernels::partition::{SupportArea, Surroundings};
use pknn_udfs::Support;

use super::handover::{Bounds, OpenLeaves, bounds, open_leaves};
use super::slices::{Costs, Slice, Slicer, queries_of, whole};
use super::{Limits, Request, Search};
use crate::cells::{CellId, IndexedRows};
use crate::input::Places;
use crate::lanes::{Counter, Lane};

/// What noting one crossed cell costs; a bound may cross them all.
const CROSSING_BYTES: usize = 32;
/// Queries from which the median radius is taken.
const MEDIAN_SAMPLE: usize = 255;

pub(super) struct Border<'a> {
    pub lane: &'a Lane<'a>,
    pub search: &'a Search,
    pub support: Support,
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
        let (lane, search, places) = (self.lane, self.search, &queries.rows().places);
        if places.sparse().is_some() {
            // Any other row may be a neighbour, so the area is everywhere.
            self.surroundings.cover(area, places.points().row(0), f64::INFINITY);
            let is_open = vec![true; places.len().div_ceil(LEAF)].into();
            return lane.keep(open_leaves(self.home), &OpenLeaves { is_open });
        }
        let (metric, largest_covered) = (search.directory.metric, self.largest_covered(places)?);
        let per_query = self.surroundings.len() * CROSSING_BYTES + places.bytes() / places.len();
        let mut slicer = self.slicer(self.border(queries)?, per_query);
        let (mut is_open, mut open_queries, mut scratch) =
            (vec![false; places.len().div_ceil(LEAF)], 0, Vec::new());
        while let Some(wave) = slicer.next_wave() {
            let mut by_cell: BTreeMap<CellId, (Vec<u32>, Vec<f64>)> = BTreeMap::new();
            for crossings in
                lane.compute_each(wave, |slice| self.crossings(places, &slice, largest_covered))?
            {
                open_queries += crossings.queries.len();
                crossings.queries.into_iter().for_each(|query| is_open[query / LEAF] = true);
                for (query, radius) in crossings.covered {
                    self.surroundings.cover(
                        area,
                        places.stored(metric).row(query, &mut scratch),
                        metric.reach(radius),
                    );
                }
                for (other, query, radius) in crossings.bounds {
                    by_cell.entry(other).or_default().extend([(query, radius)]);
                }
            }
            for (other, (rows, radii)) in by_cell {
                lane.count(Counter::BoundsSent, rows.len());
                let block =
                    Bounds { centers: places.take(&UInt32Array::from(rows))?, radii: radii.into() };
                lane.send(
                    search.directory.cell(other).lane,
                    bounds(other).part(self.home.0),
                    &block,
                )?;
            }
        }
        lane.count(Counter::EarlyRows, places.len() - open_queries);
        lane.keep(open_leaves(self.home), &OpenLeaves { is_open: is_open.into() })
    }

    fn slicer(&self, runs: Slice, per_query: usize) -> Slicer {
        let Search { limits, workspace, .. } = *self.search;
        let limits = Limits { k: limits.k.or(Some(1)), ..limits.without_ties() };
        Slicer::new(self.lane, workspace, limits, Costs { per_query, labels_per_pair: 0 }, runs)
    }

    /// The radius of each query's bound.
    fn radii(&self, places: &Places, slice: &[Range<usize>], is_own: bool) -> Result<Vec<f64>> {
        let limits = self.search.limits.without_ties();
        if limits.k.is_none() {
            return Ok(queries_of(slice).map(|_| limits.max_distance).collect());
        }
        let request = Request { is_own, limits, ..self.search.request(places, slice) };
        let found = request.search_all(self.lane, self.cell)?;
        Ok(found.lists().map(|list| limits.radius(&found.distances[list])).collect())
    }

    /// As [`radii`](Self::radii), for any number of queries.
    fn all_radii(&self, places: &Places, runs: Slice, is_own: bool) -> Result<Vec<f64>> {
        let (mut slicer, mut radii) = (self.slicer(runs, 0), Vec::new());
        while let Some(wave) = slicer.next_wave() {
            radii.extend(
                self.lane.compute_each(wave, |slice| self.radii(places, &slice, is_own))?.concat(),
            );
        }
        Ok(radii)
    }

    /// The runs of queries that boxes alone cannot keep inside the cell.
    fn border(&self, queries: &IndexedRows) -> Result<Slice> {
        let (search, places) = (self.search, &queries.rows().places);
        let Some(boxes) = queries.boxes() else { return Ok(whole(0..places.len())) };
        let metric = search.directory.metric;
        let mut leaf_radii = Vec::new();
        if !search.is_self_join {
            let firsts = places
                .take(&UInt32Array::from_iter_values((0..places.len() as u32).step_by(LEAF)))?;
            leaf_radii = self.all_radii(&firsts, whole(0..firsts.len()), false)?;
        }
        let enough_within =
            |rows: Range<usize>, is_spread: bool| match leaf_radii.get(rows.start / LEAF) {
                Some(&radius) => metric.reach(radius),
                None if search.limits.passes_zero && !is_spread => f64::INFINITY,
                None if search.limits.k.is_some_and(|k| k < rows.len()) => 0.0,
                None => f64::INFINITY,
            };
        self.lane.compute(|| {
            Ok(self.surroundings.border(
                boxes,
                metric.reach(search.limits.max_distance),
                enough_within,
            ))
        })
    }

    /// The area holds the balls up to this radius; the others are sent one by one.
    fn largest_covered(&self, places: &Places) -> Result<f64> {
        let search = self.search;
        Ok(match self.support {
            // Every ball has the same radius, and every row inside one is a neighbour.
            _ if search.limits.k.is_none() => f64::MAX,
            Support::Row => 0.0,
            Support::Cell { max_k_distance: Some(distance) } => distance,
            Support::Cell { max_k_distance: None } => {
                let sample = (0..places.len())
                    .step_by(places.len().div_ceil(MEDIAN_SAMPLE))
                    .map(|row| row..row + 1);
                let mut radii = self.all_radii(places, sample.collect(), search.is_self_join)?;
                radii.sort_by(f64::total_cmp);
                f64::MAX.min(2.0 * radii[radii.len() / 2])
            }
        })
    }

    fn crossings(
        &self,
        places: &Places,
        slice: &[Range<usize>],
        largest_covered: f64,
    ) -> Result<Crossings> {
        let search = self.search;
        let (metric, mut crossings) = (search.directory.metric, Crossings::default());
        let (stored, mut scratch, mut earlier) = (places.stored(metric), Vec::new(), Vec::new());
        let (mut crosses, mut last_query) = (false, None);
        for (query, radius) in
            queries_of(slice).zip(self.radii(places, slice, search.is_self_join)?)
        {
            let center = stored.row(query, &mut scratch);
            // Copies of a location have the same bound, so the first serves a run of them, even
            // from another slice.
            let original = query.checked_sub(1).filter(|&before| {
                stored.row(before, &mut earlier) == center
                    && places.key(before) == places.key(query)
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
