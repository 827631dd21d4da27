//! The index for wide rows under a euclidean norm. Blocks that most queries can skip, or that are too
//! tight for codes to tell their rows apart, are searched as [`Blocks`]. All the other rows are coded.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::blocks::Blocks;
use super::codes::{CodeScan, Frame, LEAST_DIMS, Shortlists};
use super::search::{
    Base, Context, Neighbor, NeighborIndex, Neighbors, Queries, Shortlist, TooManyPairs, Wanted,
};
use crate::metric::{Metric, squared_distance};
use crate::points::{Points, Stored};

/// Fewer rows do not repay coding each query.
const LEAST_CODED_ROWS: usize = 128;
const SAMPLED_ROWS: usize = 16;
const SAMPLED_BLOCKS: usize = 48;
/// Codes try a row about so many times faster than blocks do.
const SPEEDUP: usize = 8;
/// A block that is narrower than this share of its way from the origin is lost in the codes' errors.
const FINEST: f64 = 0.15;

#[derive(Clone)]
pub(super) struct Wide {
    coded: Arc<CodeScan>,
    blocks: Arc<Blocks>,
    /// With the radius that they hold for.
    shortlists: Option<Arc<(Shortlists, f64)>>,
}

/// A block, as a few of its rows show it.
struct Outline {
    center: Vec<f64>,
    /// The median length from there.
    span: f64,
}

impl Outline {
    fn of(rows: Stored, block: &Range<usize>) -> Self {
        let spaced =
            (block.start as u32..block.end as u32).step_by(block.len().div_ceil(SAMPLED_ROWS));
        let (center, mut squares) = (rows.mean(spaced.clone()), Vec::new());
        rows.for_each(spaced, |row| squares.push(squared_distance(row, &center)));
        squares.sort_by(f64::total_cmp);
        Self { center, span: squares[squares.len() / 2].sqrt() }
    }

    /// Whether a query of `other`, whose neighbours are about a span away, cannot skip it.
    fn is_near(&self, other: &Self) -> bool {
        squared_distance(&self.center, &other.center) + other.span.powi(2)
            < (1.2 * self.span + other.span).powi(2)
    }
}

impl Wide {
    /// Gives none where blocks alone are faster.
    pub fn new(rows: Stored, metric: Metric, blocks: &[Range<usize>]) -> Option<Self> {
        if !metric.has_euclidean_norm() || rows.dims() < LEAST_DIMS || rows.len() < LEAST_CODED_ROWS
        {
            return None;
        }
        let frame = Frame::around(rows);
        let outlines: Vec<_> = blocks.par_iter().map(|block| Outline::of(rows, block)).collect();
        let probes =
            Vec::from_iter(outlines.iter().step_by(outlines.len().div_ceil(SAMPLED_BLOCKS)));
        let suits_codes = |(block, own): (&Range<usize>, &Outline)| {
            let [first, last] =
                [block.start, block.end - 1].map(|row| rows.take([row as u32].into_iter()));
            (first != last || block.len() == 1)
                && own.span.powi(2)
                    > FINEST * FINEST * squared_distance(&own.center, frame.origin())
                && probes.iter().filter(|other| own.is_near(other)).count() * SPEEDUP > probes.len()
        };
        let is_coded: Vec<_> = blocks.par_iter().zip(&outlines).map(suits_codes).collect();
        let those = |wanted| {
            blocks.iter().zip(&is_coded).filter(move |it| *it.1 == wanted).map(|it| it.0.clone())
        };
        let members: Vec<_> = those(true).flatten().map(|row| row as u32).collect();
        (members.len() >= LEAST_CODED_ROWS).then(|| Self {
            coded: Arc::new(CodeScan::new(rows, frame, members)),
            blocks: Arc::new(Blocks::new(rows, metric, &Vec::from_iter(those(false)))),
            shortlists: None,
        })
    }

    /// As [`Index::joined`](super::Index::joined).
    pub fn joined(
        &self,
        base: Base,
        (k, radius): (usize, f64),
        most_bytes: usize,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Option<Self> {
        let shortlists = self.coded.join_own(base, (k, radius), most_bytes, is_cancelled)?;
        Some(Self { shortlists: Some(Arc::new((shortlists, radius))), ..self.clone() })
    }

    /// Each query's list, with the `own_row` that it is, if it is one. `wanted` counts that too.
    pub fn lists(
        &self,
        base: Base,
        queries: Queries,
        own_row: impl Fn(usize) -> Option<usize>,
        wanted: Wanted,
        computed: &mut u64,
    ) -> Result<Vec<Vec<Neighbor>>, TooManyPairs> {
        let queries = Queries { first_own_row: None, ..queries };
        let context = Context::new(base, queries, wanted);
        let look_up = |(query, point): (usize, &[f64])| {
            let ((shortlists, most), radius) = (self.shortlists.as_deref()?, queries.radius(query));
            let own = own_row(query).filter(|_| wanted.k <= shortlists.k && radius <= *most)?;
            self.coded.look_up(shortlists, own, (point, radius), &context)
        };
        let mut lists: Vec<_> = queries.points.rows().enumerate().map(look_up).collect();
        let open: Vec<_> =
            (0..lists.len() as u32).filter(|&query| lists[query as usize].is_none()).collect();
        *computed += ((lists.len() - open.len()) * self.coded.len() / 2) as u64;
        if !open.is_empty() {
            let values = queries.points.take(&open);
            let radii: Vec<_> = open.iter().map(|&query| queries.radius(query as usize)).collect();
            let asked = Queries {
                points: Points::new(&values, base.rows.dims()),
                radii: Some(&radii),
                first_own_row: None,
            };
            for (&query, list) in open.iter().zip(self.coded.search(asked, &context, computed)?) {
                lists[query as usize] = Some(list);
            }
        }
        let lists: Vec<_> = lists.into_iter().flatten().collect();
        if self.blocks.is_empty() {
            return Ok(lists);
        }
        let radius = |(query, list): (usize, &Vec<Neighbor>)| {
            list.get(wanted.k - 1).map_or(queries.radius(query), |kth| kth.distance)
        };
        let (radii, mut more) =
            (Vec::from_iter(lists.iter().enumerate().map(radius)), Neighbors::default());
        self.blocks.search(base, Queries { radii: Some(&radii), ..queries }, wanted, &mut more)?;
        *computed += more.distances_computed;
        let merge = |(found, list): (Vec<_>, Range<usize>)| {
            let mut all = Shortlist::default();
            all.found = found;
            all.found.extend(
                list.map(|at| Neighbor { distance: more.distances[at], row: more.rows[at] }),
            );
            all.finish(wanted, base.ids);
            all.found
        };
        Ok(lists.into_iter().zip(more.lists()).map(merge).collect())
    }
}

impl NeighborIndex for Wide {
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        const QUERIES_AT_ONCE: usize = 256;
        for queries in queries.chunks(QUERIES_AT_ONCE) {
            let own_row = |query| queries.first_own_row.map(|first| first + query);
            let lists = self.lists(
                base,
                queries,
                own_row,
                wanted.counting_own_row(queries),
                &mut out.distances_computed,
            )?;
            lists
                .iter()
                .enumerate()
                .try_for_each(|(query, list)| out.push_others(list, own_row(query), wanted))?;
        }
        Ok(())
    }
}
