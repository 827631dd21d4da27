//! Searches very wide rows by their *shadows* on the few directions in which they vary most.
//!
//! Two shadows are no farther apart than their rows. So a query measures rows in the order of their
//! shadows until the next shadow is beyond its k-th distance (Seidl and Kriegel's multi-step search).

use rayon::prelude::*;

use super::basis::{Basis, DIRECTIONS, dot};
use super::{Blocks, block_order, mean};
use crate::neighbors::Candidate;
use crate::points::{UNDERFLOW, squared_distance};
use crate::random::hash;
use crate::shortlist::Shortlist;
use crate::{Base, Metric, Neighbors, Points, Queries, Stored, TooManyPairs, Wanted, take_rows};

const MIN_DIMS: usize = 4 * DIRECTIONS;
/// With fewer rows, finding the directions costs more than it saves.
const MIN_ROWS: usize = 4096;
const SAMPLE_ROWS: usize = 512;
/// Rows, outside the sample, on which the directions are judged.
const TEST_ROWS: usize = 32;
/// The share of the square between nearest neighbours that their shadows must keep.
const LEAST_KEPT: f64 = 0.6;
/// A query lists `LISTED_PER_WANTED` k + `LISTED_BESIDES` shadows.
const LISTED_PER_WANTED: usize = 6;
const LISTED_BESIDES: usize = 24;
const MAX_K: usize = 128;
/// Rounding moves a shadow by far less than this share of its row's distance from the centre.
const ERROR: f64 = 1e-9;
const ROWS_PER_TASK: usize = 64;
/// Rows that are measured together, to hide the latency of each sum.
const BATCH: usize = 4;

pub(crate) struct Shadows {
    center: Vec<f64>,
    basis: Basis,
    /// The row of each shadow.
    order: Vec<u32>,
    values: Vec<f64>,
    blocks: Blocks,
    /// No row is farther from the centre.
    radius: f64,
}

impl Shadows {
    /// Gives none where they would not help.
    pub fn new(rows: Stored) -> Option<Self> {
        let (len, dims) = (rows.len(), rows.dims());
        if dims < MIN_DIMS || len < MIN_ROWS {
            return None;
        }
        let drawn = (0..SAMPLE_ROWS + TEST_ROWS).map(|at| (hash(0, at as u64) % len as u64) as u32);
        let center = mean(rows, drawn.clone());
        let drawn = centered(rows.take(drawn), &center);
        let (sample, tests) = drawn.split_at(SAMPLE_ROWS * dims);
        let basis = Basis::of(Points::new(sample, dims));
        if share_kept(&basis, Points::new(tests, dims)) < LEAST_KEPT {
            return None;
        }
        let cast = |first: usize| {
            let values =
                centered(rows.slice(first..len.min(first + ROWS_PER_TASK)).widen().into(), &center);
            let longest = values.chunks(dims).map(|row| dot(row, row)).fold(0.0, f64::max);
            (basis.project(Points::new(&values, dims)).into_flattened(), longest.sqrt())
        };
        let (values, radii): (Vec<_>, Vec<_>) =
            (0..len).into_par_iter().step_by(ROWS_PER_TASK).map(cast).unzip();
        let values = values.concat();
        let arranged = block_order(stored(&values), &|a, b| a.cmp(&b));
        let values = take_rows(&values, DIRECTIONS, &arranged.order);
        let blocks = Blocks::new(stored(&values), &arranged.block_ends);
        let radius = radii.into_iter().fold(0.0, f64::max);
        Some(Self { center, basis, order: arranged.order, values, blocks, radius })
    }

    pub fn serve(wanted: Wanted) -> bool {
        wanted.k <= MAX_K && !wanted.ties
    }

    /// Appends each query's list. Those that their shadows leave in doubt search `blocks` instead.
    pub fn search(
        &self,
        blocks: &Blocks,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let (dims, with_own) = (base.rows.dims(), wanted.counting_own_row(queries));
        let offsets = centered(queries.points.values().into(), &self.center);
        let listed = self.nearest(Points::new(&offsets, dims), base, with_own.k)?;
        out.distances_computed += listed.distances_computed;

        let (mut lists, mut doubtful, mut radii) = (Vec::new(), Vec::new(), Vec::new());
        for ((query, range), offset) in listed.lists().enumerate().zip(offsets.chunks(dims)) {
            let mut list = Shortlist::default();
            list.reset(queries.radius(query), with_own);
            let slack = ERROR * (dot(offset, offset).sqrt() + self.radius) + UNDERFLOW;
            let is_beyond = |at: usize, list: &Shortlist| {
                listed.distances[at] - slack > base.metric.reach(list.radius)
            };
            let mut scratches = Default::default();
            for first in range.clone().step_by(BATCH) {
                if is_beyond(first, &list) {
                    break;
                }
                let shadows = &listed.rows[first..range.end.min(first + BATCH)];
                let rows =
                    std::array::from_fn(|at| self.order[shadows[at % shadows.len()] as usize]);
                let found = measure(base, queries.points.row(query), rows, &mut scratches);
                list.found
                    .extend(found[..shadows.len()].iter().filter(|it| it.distance <= list.radius));
                list.tighten(with_own, base.ids);
            }
            if !is_beyond(range.end - 1, &list) {
                doubtful.push(query as u32);
                radii.push(list.radius);
            }
            list.finish(with_own, base.ids);
            lists.push(list.found);
        }

        let (values, mut again) = (queries.points.take(&doubtful), Neighbors::default());
        let points = Points::new(&values, dims);
        blocks.search(
            base,
            Queries { points, radii: Some(&radii), first_own_row: None },
            with_own,
            &mut again,
        )?;
        for (query, range) in doubtful.into_iter().zip(again.lists()) {
            let candidate = |at| Candidate { distance: again.distances[at], row: again.rows[at] };
            lists[query as usize] = range.map(candidate).collect();
        }
        out.distances_computed += again.distances_computed;
        lists.iter().enumerate().try_for_each(|(query, list)| {
            out.push_others(list, queries.first_own_row.map(|row| row + query), wanted)
        })
    }

    /// The nearest shadows of centred queries that want `k` rows.
    fn nearest(&self, queries: Points, base: Base, k: usize) -> Result<Neighbors, TooManyPairs> {
        let (values, mut found) =
            (self.basis.project(queries).into_flattened(), Neighbors::default());
        let points = Points::new(&values, DIRECTIONS);
        let base = Base {
            rows: stored(&self.values),
            ids: &|a, b| a.cmp(&b),
            metric: Metric::Euclidean,
            ..base
        };
        let wanted = Wanted::nearest(LISTED_PER_WANTED * k + LISTED_BESIDES);
        self.blocks.search(
            base,
            Queries { points, radii: None, first_own_row: None },
            wanted,
            &mut found,
        )?;
        Ok(found)
    }
}

fn stored(shadows: &[f64]) -> Stored<'_> {
    Stored::Wide(Points::new(shadows, DIRECTIONS))
}

fn centered(mut values: Vec<f64>, center: &[f64]) -> Vec<f64> {
    for row in values.chunks_exact_mut(center.len()) {
        row.iter_mut().zip(center).for_each(|(x, center)| *x -= center);
    }
    values
}

/// The median over `rows`, each with its nearest among the others.
fn share_kept(basis: &Basis, rows: Points) -> f64 {
    let shadows = basis.project(rows);
    let share = |at: usize| {
        let squares = rows.rows().map(|other| squared_distance(rows.row(at), other)).zip(&shadows);
        let nearest =
            squares.filter(|(square, _)| *square > 0.0).min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map_or(0.0, |(square, other)| squared_distance(&shadows[at], other) / square)
    };
    let mut shares: Vec<_> = (0..rows.len()).map(share).collect();
    *shares.select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1
}

/// The reported distances, bit for bit.
fn measure(
    base: Base,
    query: &[f64],
    rows: [u32; BATCH],
    scratches: &mut [Vec<f64>; BATCH],
) -> [Candidate; BATCH] {
    let mut points = [query; BATCH];
    for ((point, row), scratch) in points.iter_mut().zip(rows).zip(scratches) {
        *point = &base.rows.row(row as usize, scratch)[..query.len()];
    }
    let mut sums = [0.0; BATCH];
    for (axis, x) in query.iter().enumerate() {
        for (sum, point) in sums.iter_mut().zip(points) {
            *sum += (x - point[axis]) * (x - point[axis]);
        }
    }
    std::array::from_fn(|at| Candidate { distance: base.metric.of_square(sums[at]), row: rows[at] })
}
