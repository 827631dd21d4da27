//! Searches the queries on each cell's border, and tells the other cells what they need.
//!
//! Only radii are kept. The last step searches again, which costs less than holding results.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SlicesIterator;
use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::pivots::{SupportArea, Surroundings};
use pknn_kernels::tree::LEAF;
use pknn_udfs::neighbors::Support;
use serde::{Deserialize, Serialize};

use super::search::{Request, Search};
use super::slices::{Costs, Slice, Slicer, queries_of};
use crate::cells::{CellId, IndexedRows, routed_queries};
use crate::input::{Places, Rows};
use crate::lanes::{Block, Columns, Counter, Lane, Mailbox, Step, Topic};

/// What noting one crossed cell costs; a bound may cross them all.
const CROSSING_BYTES: usize = 32;
/// Queries from which the median radius is taken.
const MEDIAN_SAMPLE: usize = 255;

/// The bounds that cross `cell`; each sending cell is a part.
pub(super) fn bounds(cell: CellId) -> Mailbox<Bounds> {
    Mailbox::new(Topic::Bounds).cell(cell.0)
}

/// Chunks of another table's queries.
pub(super) fn arranged_queries(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::ArrangedQueries).cell(cell.0)
}

/// One block for each chunk of queries.
pub(super) fn open_leaves(cell: CellId) -> Mailbox<OpenLeaves> {
    Mailbox::new(Topic::OpenLeaves).cell(cell.0)
}

/// Balls outside of which no row can be a neighbour of their centres.
pub(super) struct Bounds {
    pub centers: Places,
    pub radii: ScalarBuffer<f64>,
}

impl Block for Bounds {
    fn columns(&self) -> Vec<ArrayRef> {
        [self.centers.columns(), vec![Arc::new(Float64Array::new(self.radii.clone(), None))]]
            .concat()
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            centers: Places::from_columns(columns)?,
            radii: columns.values::<Float64Type>()?,
        })
    }
}

/// For each leaf of queries, whether one of them may have a neighbour in another cell.
pub(super) struct OpenLeaves(BooleanArray);

impl OpenLeaves {
    /// The runs of open queries, and those of the others.
    pub fn runs(&self, queries: usize) -> [Slice; 2] {
        let closed = BooleanArray::new(!self.0.values(), None);
        [&self.0, &closed].map(|leaves| {
            SlicesIterator::new(leaves)
                .map(|(start, end)| start * LEAF..queries.min(end * LEAF))
                .collect()
        })
    }
}

impl Block for OpenLeaves {
    fn columns(&self) -> Vec<ArrayRef> {
        vec![Arc::new(self.0.clone())]
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self(columns.array()?.to_data().into()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct InitialSearch {
    pub(super) search: Search,
    pub(super) support: Support,
}

impl Step for InitialSearch {
    const NAME: &str = "InitialSearchExec";
    type Report = Vec<(CellId, SupportArea)>;

    fn run(&self, lane: &Lane) -> Result<Self::Report> {
        let (search, mut areas) = (&self.search, Vec::new());
        for home in search.directory.cells_of(lane.id) {
            lane.count(Counter::Cells, 1);
            let surroundings = search.directory.surroundings(home);
            if surroundings.is_empty() || !(search.is_self_join || lane.holds(routed_queries(home)))
            {
                continue;
            }
            let (cell, mut area) = (search.read_cell(lane, home)?, None);
            let border = Border { lane, step: self, home, cell: &cell, surroundings };
            if search.is_self_join {
                border.announce(&cell, &mut area)?;
            }
            for queries in search.take_queries(lane, home) {
                let queries = search.open(lane, queries?)?;
                border.announce(&queries, &mut area)?;
                lane.keep(arranged_queries(home), queries.rows())?;
            }
            areas.extend(area.map(|area| (home, area)));
        }
        Ok(areas)
    }
}

struct Border<'a> {
    lane: &'a Lane<'a>,
    step: &'a InitialSearch,
    home: CellId,
    cell: &'a IndexedRows,
    surroundings: Surroundings<'a>,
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
    fn announce(&self, queries: &IndexedRows, area: &mut Option<SupportArea>) -> Result<()> {
        let (lane, search, places) = (self.lane, &self.step.search, &queries.rows().places);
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
        lane.keep(open_leaves(self.home), &OpenLeaves(is_open.into()))
    }

    fn slicer(&self, runs: Slice, per_query: usize) -> Slicer {
        let Search { limits, workspace, .. } = self.step.search;
        let limits = super::search::Limits { k: limits.k.or(Some(1)), ..limits.without_ties() };
        Slicer::new(self.lane, workspace, limits, Costs { per_query, labels_per_pair: 0 }, runs)
    }

    /// The radius of each query's bound.
    fn radii(&self, places: &Places, slice: &[Range<usize>], is_own: bool) -> Result<Vec<f64>> {
        let limits = self.step.search.limits.without_ties();
        if limits.k.is_none() {
            return Ok(queries_of(slice).map(|_| limits.max_distance).collect());
        }
        let request = Request { is_own, limits, ..self.step.search.request(places, slice) };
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
        let (search, places) = (&self.step.search, &queries.rows().places);
        let Some(boxes) = queries.boxes() else { return Ok(Vec::from_iter(Some(0..places.len()))) };
        let metric = search.directory.metric;
        let mut leaf_radii = Vec::new();
        if !search.is_self_join {
            let firsts = places
                .take(&UInt32Array::from_iter_values((0..places.len() as u32).step_by(LEAF)))?;
            leaf_radii = self.all_radii(&firsts, Vec::from_iter(Some(0..firsts.len())), false)?;
        }
        let enough_within = |rows: Range<usize>| match leaf_radii.get(rows.start / LEAF) {
            Some(&radius) => metric.reach(radius),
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
        let search = &self.step.search;
        Ok(match self.step.support {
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
        let search = &self.step.search;
        let (metric, mut crossings) = (search.directory.metric, Crossings::default());
        let (mut scratch, mut previous, mut previous_key, mut crosses) =
            (Vec::new(), Vec::new(), &[][..], false);
        for (query, radius) in
            queries_of(slice).zip(self.radii(places, slice, search.is_self_join)?)
        {
            let center = places.stored(metric).row(query, &mut scratch);
            // Copies of a location have the same bound, so one serves a run of them.
            if center != previous || places.key(query) != previous_key {
                center.clone_into(&mut previous);
                previous_key = places.key(query);
                let mut crossed =
                    self.surroundings.crossed(center, metric.reach(radius)).peekable();
                crosses = crossed.peek().is_some();
                // An area would bring in every copy of a location, where a bound brings k.
                if crosses && 0.0 < radius && radius <= largest_covered {
                    crossings.covered.push((query, radius));
                } else {
                    crossings
                        .bounds
                        .extend(crossed.map(|other| (CellId(other), query as u32, radius)));
                }
            }
            if crosses {
                crossings.queries.push(query);
            }
        }
        Ok(crossings)
    }
}
