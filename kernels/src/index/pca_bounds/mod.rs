//! Searches very wide rows by their projections on the leading principal components.
//!
//! Two projections are no farther apart than their rows. So a query measures rows in the order of
//! these lower bounds until the next is beyond its k-th distance (Seidl and Kriegel's multi-step
//! search).

mod basis;

use rayon::prelude::*;

use self::basis::{Basis, DIRECTIONS, dot};
use crate::index::blocks::{Blocks, block_order};
use crate::index::search::{
    Base, Neighbor, NeighborIndex, Neighbors, Queries, Shortlist, TooManyPairs, Wanted,
};
use crate::metric::{Metric, UNDERFLOW, squared_distance};
use crate::points::{Points, Stored, take_rows};
use crate::random::hash;

const MIN_DIMS: usize = 4 * DIRECTIONS;
/// With fewer rows, finding the directions costs more than it saves.
const MIN_ROWS: usize = 4096;
const SAMPLE_ROWS: usize = 512;
/// Rows, outside the sample, on which the directions are judged.
const TEST_ROWS: usize = 32;
/// The share of the square between nearest neighbours that their projections must keep.
const LEAST_KEPT: f64 = 0.6;
/// A query lists `LISTED_PER_WANTED` k + `LISTED_BESIDES` projections.
const LISTED_PER_WANTED: usize = 6;
const LISTED_BESIDES: usize = 24;
const MAX_K: usize = 128;
/// Rounding moves a projection by far less than this share of its row's distance from the centre.
const ERROR: f64 = 1e-9;
const ROWS_PER_TASK: usize = 64;
/// Rows that are measured together, to hide the latency of each sum.
const BATCH: usize = 4;

pub(crate) struct PcaBounds {
    center: Vec<f64>,
    basis: Basis,
    /// The row of each projection.
    order: Vec<u32>,
    values: Vec<f64>,
    blocks: Blocks,
    /// Of the rows themselves.
    whole: Blocks,
    /// No row is farther from the centre.
    radius: f64,
}

impl PcaBounds {
    /// Gives none where they would not help.
    pub fn new(rows: Stored, block_ends: &[u32]) -> Option<Self> {
        let (len, dims) = (rows.len(), rows.dims());
        if dims < MIN_DIMS || len < MIN_ROWS {
            return None;
        }
        let drawn = (0..SAMPLE_ROWS + TEST_ROWS).map(|at| (hash(0, at as u64) % len as u64) as u32);
        let center = rows.mean(drawn.clone());
        let drawn = centered(rows.take(drawn), &center);
        let (sample, tests) = drawn.split_at(SAMPLE_ROWS * dims);
        let basis = Basis::of(Points::new(sample, dims));
        if share_kept(&basis, Points::new(tests, dims)) < LEAST_KEPT {
            return None;
        }
        let project = |first: usize| {
            let values =
                centered(rows.slice(first..len.min(first + ROWS_PER_TASK)).widen().into(), &center);
            let longest = values.chunks(dims).map(|row| dot(row, row)).fold(0.0, f64::max);
            (basis.project(Points::new(&values, dims)).into_flattened(), longest.sqrt())
        };
        let (values, radii): (Vec<_>, Vec<_>) =
            (0..len).into_par_iter().step_by(ROWS_PER_TASK).map(project).unzip();
        let values = values.concat();
        let arranged = block_order(stored(&values), &|a, b| a.cmp(&b));
        let values = take_rows(&values, DIRECTIONS, &arranged.order);
        let blocks = Blocks::new(stored(&values), &arranged.block_ends);
        let radius = radii.into_iter().fold(0.0, f64::max);
        let whole = Blocks::new(rows, block_ends);
        Some(Self { center, basis, order: arranged.order, values, blocks, whole, radius })
    }

    /// The nearest projections of centred queries that want `k` rows.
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

impl NeighborIndex for PcaBounds {
    /// Queries that the bounds leave in doubt search the whole rows instead.
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        if wanted.k > MAX_K || wanted.ties {
            return self.whole.search(base, queries, wanted, out);
        }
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
                let projections = &listed.rows[first..range.end.min(first + BATCH)];
                let rows = std::array::from_fn(|at| {
                    self.order[projections[at % projections.len()] as usize]
                });
                let found = measure(base, queries.points.row(query), rows, &mut scratches);
                list.found.extend(
                    found[..projections.len()].iter().filter(|it| it.distance <= list.radius),
                );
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
        self.whole.search(
            base,
            Queries { points, radii: Some(&radii), first_own_row: None },
            with_own,
            &mut again,
        )?;
        for (query, range) in doubtful.into_iter().zip(again.lists()) {
            let neighbor = |at| Neighbor { distance: again.distances[at], row: again.rows[at] };
            lists[query as usize] = range.map(neighbor).collect();
        }
        out.distances_computed += again.distances_computed;
        lists.iter().enumerate().try_for_each(|(query, list)| {
            out.push_others(list, queries.first_own_row.map(|row| row + query), wanted)
        })
    }
}

fn stored(projections: &[f64]) -> Stored<'_> {
    Stored::Wide(Points::new(projections, DIRECTIONS))
}

fn centered(mut values: Vec<f64>, center: &[f64]) -> Vec<f64> {
    for row in values.chunks_exact_mut(center.len()) {
        row.iter_mut().zip(center).for_each(|(x, center)| *x -= center);
    }
    values
}

/// The median over `rows`, each with its nearest among the others.
fn share_kept(basis: &Basis, rows: Points) -> f64 {
    let projections = basis.project(rows);
    let share = |at: usize| {
        let squares =
            rows.rows().map(|other| squared_distance(rows.row(at), other)).zip(&projections);
        let nearest =
            squares.filter(|(square, _)| *square > 0.0).min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map_or(0.0, |(square, other)| squared_distance(&projections[at], other) / square)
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
) -> [Neighbor; BATCH] {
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
    std::array::from_fn(|at| Neighbor { distance: base.metric.of_square(sums[at]), row: rows[at] })
}
