//! An exact search of sparse rows through an inverted index.
//!
//! The index lists, for each axis, the rows that use it. Adding up a query's lists gives its cosine
//! with every row in float32, and from that, bounds on each squared distance. Only the rows that
//! the bounds leave in doubt are measured. Equal rows are indexed once, as a *pile*.

use std::ops::{ControlFlow, Range};

use super::search::{
    IdOrder, Neighbor, NeighborIndex, Neighbors, Shortlist, Sparse, SparseQueries, TooManyPairs,
    Wanted,
};
use crate::metric::{Metric, normalize};
use crate::points::{SparseRow, SparseRows};
use crate::simd::{InstructionSet, dispatch};

/// An axis that one pile in this many uses is faster as a column with a value for every pile.
const COLUMN_SHARE: usize = 8;
/// A query that meets under one pile in this many is faster without a pass over them all.
const SWEEP_SHARE: usize = 16;
const PILES_AT_ONCE: usize = 32;
/// Of a unit vector. Smaller ones are left out, since their products would be subnormal, and slow.
const LEAST_COORDINATE: f64 = 1e-15;
/// Where squares underflow, errors are absolute.
const UNDERFLOW: f64 = 1e-290;
/// A row below this length may be taken for 0.
const SHORTEST: f64 = 1e-145;

/// The order that an [`Inverted`] index needs its rows in: equal ones together, and by id.
pub fn inverted_order(rows: SparseRows, ids: IdOrder) -> Vec<u32> {
    let mut order: Vec<_> = rows.rows().map(SparseRow::hash).zip(0u32..).collect();
    order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| ids(a.1 as usize, b.1 as usize)));
    order.into_iter().map(|(_, row)| row).collect()
}

enum Postings {
    /// A position in `columns`.
    Column(usize),
    /// Positions in `lists`.
    List(Range<usize>),
}

/// Holds no rows: each use is given those that it was opened on.
pub struct Inverted {
    pub(crate) metric: Metric,
    /// Each pile's first row, and then the number of rows.
    piles: Vec<u32>,
    lengths: Vec<f64>,
    shortest_first: Vec<u32>,
    axes: Vec<u32>,
    postings: Vec<Postings>,
    columns: Vec<f32>,
    lists: Vec<(u32, f32)>,
    most_entries: usize,
}

/// What is known of a pile's squared distance from a query.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub pile: u32,
    pub lower: f64,
    pub upper: f64,
}

#[derive(Default)]
pub(crate) struct Scratch {
    /// All 0 between queries.
    cosines: Vec<f32>,
    unit: Vec<f64>,
    met: Vec<u32>,
}

/// The entries of the unit vector along `row` that count.
fn direction<'a>(row: SparseRow<'a>, unit: &'a mut Vec<f64>) -> impl Iterator<Item = (u32, f32)> {
    row.values.clone_into(unit);
    normalize(unit);
    let entries = row.axes.iter().zip(&*unit).filter(|(_, x)| x.abs() >= LEAST_COORDINATE);
    entries.map(|(&axis, &x)| (axis, x as f32))
}

impl Inverted {
    /// `rows` are embedded, and in their [`inverted_order`]. `metric` is one that
    /// [`SparseRow::distance`] takes.
    pub fn open(rows: SparseRows, metric: Metric) -> Self {
        let firsts = (0..rows.len()).filter(|&row| row == 0 || rows.row(row) != rows.row(row - 1));
        let mut piles: Vec<_> = firsts.map(|row| row as u32).collect();
        let distinct = || piles.iter().map(|&row| rows.row(row as usize));
        let lengths: Vec<_> = distinct().map(|row| row.squared_length().sqrt()).collect();
        let most_entries = distinct().map(|row| row.axes.len()).max().unwrap_or(0);
        let mut shortest_first: Vec<_> = (0..piles.len() as u32).collect();
        shortest_first.sort_by(|&a, &b| lengths[a as usize].total_cmp(&lengths[b as usize]));

        let (mut entries, mut unit) = (Vec::with_capacity(rows.axes().len()), Vec::new());
        for (pile, row) in (0u32..).zip(distinct()) {
            entries.extend(direction(row, &mut unit).map(|(axis, x)| (axis, pile, x)));
        }
        entries.sort_unstable_by_key(|&(axis, pile, _)| u64::from(axis) << 32 | u64::from(pile));
        let (mut axes, mut postings) = (Vec::new(), Vec::new());
        let (mut columns, mut lists) = (Vec::new(), Vec::new());
        for users in entries.chunk_by(|a, b| a.0 == b.0) {
            axes.push(users[0].0);
            if users.len() > piles.len() / COLUMN_SHARE + PILES_AT_ONCE {
                let start = columns.len();
                columns.resize(start + piles.len(), 0.0);
                users.iter().for_each(|&(_, pile, x)| columns[start + pile as usize] = x);
                postings.push(Postings::Column(start));
            } else {
                postings.push(Postings::List(lists.len()..lists.len() + users.len()));
                lists.extend(users.iter().map(|&(_, pile, x)| (pile, x)));
            }
        }
        piles.push(rows.len() as u32);
        Self {
            metric,
            piles,
            lengths,
            shortest_first,
            axes,
            postings,
            columns,
            lists,
            most_entries,
        }
    }

    pub(crate) fn rows_of(&self, pile: u32) -> Range<usize> {
        self.piles[pile as usize] as usize..self.piles[pile as usize + 1] as usize
    }

    /// The square that is reported as `distance`. The bounds' margins cover its rounding. A metric
    /// that is not geometric has its distances for squares.
    pub(crate) fn square_of(&self, distance: f64) -> f64 {
        match self.metric {
            Metric::Euclidean => distance * distance,
            Metric::Cosine => 2.0 * distance,
            _ => distance,
        }
    }

    /// Adds up the query's cosines. Returns whether `met` lists every pile that it shares an axis with.
    fn add_cosines(&self, query: SparseRow, scratch: &mut Scratch) -> bool {
        let Scratch { cosines, unit, met } = scratch;
        cosines.resize(self.lengths.len(), 0.0);
        met.clear();
        let (cosines, mut lists_all, mut passed) = (&mut cosines[..], true, 0);
        dispatch!(InstructionSet::best(), _simd => for (axis, x) in direction(query, unit) {
            passed += self.axes[passed..].partition_point(|&other| other < axis);
            match self.postings.get(passed).filter(|_| self.axes[passed] == axis) {
                None => {}
                Some(&Postings::Column(start)) => {
                    lists_all = false;
                    for (cosine, y) in cosines.iter_mut().zip(&self.columns[start..]) {
                        *cosine += x * y;
                    }
                }
                Some(Postings::List(positions)) => {
                    let list = &self.lists[positions.clone()];
                    lists_all &= (met.len() + list.len()) * SWEEP_SHARE < cosines.len();
                    if lists_all {
                        met.extend(list.iter().map(|&(pile, _)| pile));
                    }
                    for &(pile, y) in list {
                        cosines[pile as usize] += x * y;
                    }
                }
            }
        });
        lists_all
    }

    /// Visits every pile whose square may be within `limit`. Each visit returns the next limit, or
    /// breaks off.
    pub(crate) fn scan(
        &self,
        query: SparseRow,
        mut limit: f64,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Bounds) -> ControlFlow<(), f64>,
    ) {
        let lists_all = self.add_cosines(query, scratch);
        let (Scratch { cosines, met, .. }, length) = (scratch, query.squared_length().sqrt());
        // As a share of the two squared lengths: a cosine rounds its inputs and then each sum, and
        // everything else is rounded in f64.
        let error = (query.axes.len() + 8) as f64 * f64::from(f32::EPSILON)
            + self.most_entries as f64 * 4.0 * f64::EPSILON;
        let metric = self.metric;
        let bound = |other: f64, cosine: f32, side: f64| {
            let squares = length * length + other * other;
            let product = || length * other * (f64::from(cosine) - side * error);
            match metric {
                Metric::InnerProduct => {
                    side * (UNDERFLOW + SHORTEST * (length + other)) - product()
                }
                Metric::Jaccard if squares == 0.0 => 0.0,
                Metric::Jaccard => 1.0 - product().max(0.0) / (squares - product()) + side * error,
                _ => {
                    squares * (1.0 + side * error) + side * UNDERFLOW
                        - 2.0 * length * other * f64::from(cosine)
                }
            }
        };
        // Whether the pile is within the limit.
        let mut offer = |pile: u32, cosine: f32, limit: &mut f64| {
            let [lower, upper] =
                [-1.0, 1.0].map(|side| bound(self.lengths[pile as usize], cosine, side));
            if lower > *limit {
                return ControlFlow::Continue(false);
            }
            *limit = visit(Bounds { pile, lower, upper })?;
            ControlFlow::Continue(true)
        };
        if lists_all && error < 1.0 && metric.is_geometric() {
            met.sort_unstable();
            met.dedup();
            let _ = (|| {
                for &pile in met.iter() {
                    offer(pile, cosines[pile as usize], &mut limit)?;
                }
                // The others are at right angles, so the longer they are, the farther.
                for pile in
                    self.shortest_first.iter().filter(|pile| met.binary_search(pile).is_err())
                {
                    if !offer(*pile, 0.0, &mut limit)? {
                        break;
                    }
                }
                ControlFlow::<()>::Continue(())
            })();
            return met.iter().for_each(|&pile| cosines[pile as usize] = 0.0);
        }
        let runs = cosines.chunks(PILES_AT_ONCE).zip(self.lengths.chunks(PILES_AT_ONCE));
        dispatch!(InstructionSet::best(), _simd => {
            for (first, (cosines, lengths)) in (0..).step_by(PILES_AT_ONCE).zip(runs) {
                let mut is_any_within = false;
                for (&cosine, &other) in cosines.iter().zip(lengths) {
                    is_any_within |= bound(other, cosine, -1.0) <= limit;
                }
                let mut piles = (first..).zip(cosines);
                if is_any_within && piles.any(|(pile, &cosine)| offer(pile, cosine, &mut limit).is_break()) {
                    break;
                }
            }
        });
        cosines.fill(0.0);
    }

    /// The piles that may be within `radius` and among the k nearest.
    fn in_doubt(
        &self,
        query: SparseRow,
        radius: f64,
        k: usize,
        scratch: &mut Scratch,
    ) -> Vec<Bounds> {
        let (mut found, mut limit, mut trim_at) = (Vec::new(), self.square_of(radius), k);
        let trim = |found: &mut Vec<Bounds>, limit: f64| {
            let kth = found.select_nth_unstable_by(k - 1, |a, b| a.upper.total_cmp(&b.upper)).1;
            let limit = limit.min(kth.upper);
            found.retain(|bounds| bounds.lower <= limit);
            limit
        };
        self.scan(query, limit, scratch, |bounds| {
            found.push(bounds);
            if found.len() >= trim_at {
                limit = trim(&mut found, limit);
                trim_at = 2 * found.len();
            }
            ControlFlow::Continue(limit)
        });
        if found.len() > k {
            trim(&mut found, limit);
        }
        found
    }
}

impl NeighborIndex<Sparse> for Inverted {
    fn search(
        &self,
        (rows, ids): (SparseRows, IdOrder),
        queries: SparseQueries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let counting_own @ Wanted { k, .. } = wanted.counting_own_row(queries);
        let most_of_a_pile = if wanted.ties { usize::MAX } else { k };
        let (mut scratch, mut shortlist) = (Scratch::default(), Shortlist::default());
        let mut last = None;
        for (at, query) in queries.points.rows().enumerate() {
            let radius = queries.radius(at);
            if last.replace((query, radius)) != Some((query, radius)) {
                shortlist.reset(radius, counting_own);
                for Bounds { pile, .. } in self.in_doubt(query, radius, k, &mut scratch) {
                    let members = self.rows_of(pile);
                    let distance = query.distance(rows.row(members.start), self.metric);
                    out.distances_computed += 1;
                    for row in members.take(most_of_a_pile) {
                        shortlist.offer(Neighbor { distance, row: row as u32 }, counting_own, ids);
                    }
                }
                shortlist.finish(counting_own, ids);
            }
            out.push_nearest_others(
                &shortlist.found,
                queries.first_own_row.map(|first| first + at),
                wanted,
            )?;
        }
        Ok(())
    }
}
