//! Takes *tiles* of queries, one in each f32 lane, through the blocks.

use std::ops::Range;

use rayon::prelude::*;

use super::block::{Block, MAX_STRIP, product_error};
use super::terms::{minus_lengths, products};
use crate::index::search::{
    Base, Candidate, Candidates, Context, NeighborIndex, Neighbors, Queries, TooManyPairs, Wanted,
};
use crate::metric::Metric;
use crate::points::{Stored, load_group};
use crate::simd::{F32s, F64s, GROUP, Simd, Vector, WideVector, dispatch};

const TILE: usize = 32;
const GROUPS: usize = TILE / GROUP;
/// Tiles that visit a block one after another, while it is in cache.
const MAX_TILES: usize = 8;
const MAX_BYTES_OF_TILES: usize = 2 << 20;
/// A query this many radii from a centre would overflow f32. It stands in as the centre: leaving
/// out its product errs by far less than the product's own error.
const FAR: f64 = 1e12;
/// In squared radii, more than all that underflow in f32 can lose.
const UNDERFLOW: f64 = 1e-27;

pub(crate) struct Blocks {
    blocks: Vec<Block>,
}

impl Blocks {
    pub fn new(rows: Stored, metric: Metric, blocks: &[Range<usize>]) -> Self {
        Self {
            blocks: blocks
                .par_iter()
                .map(|block| Block::new(rows, metric, block.clone()))
                .collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    #[inline(always)]
    fn visit<'a, S: Simd>(
        &self,
        simd: S,
        queries: Queries<'a>,
        context: &Context,
        out: &mut Neighbors,
    ) -> Result<Vec<Vec<Candidates<'a, S>>>, TooManyPairs> {
        let mut tiles = Vec::new();
        for queries in queries.chunks(TILE) {
            tiles.push(Tile::new(simd, queries, &self.blocks, context));
        }
        let mut offsets = vec![[simd.splat_narrow(0.0); 2]; queries.points.dims()];
        // Each query's nearest block comes first, to set its limit.
        for nearest_first in [true, false] {
            for (number, block) in self.blocks.iter().enumerate() {
                let mut held = out.rows.len();
                for tile in &mut tiles {
                    if tile.is_nearest[number] == nearest_first {
                        out.distances_computed += tile.scan(number, block, &mut offsets, context);
                    }
                    if context.wanted.may_overflow() {
                        held += tile.queries.iter().map(Candidates::rows_held).sum::<usize>();
                        context.wanted.check(held)?;
                    }
                }
            }
        }
        Ok(tiles.into_iter().map(|tile| tile.queries).collect())
    }
}

impl NeighborIndex for Blocks {
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let (dims, context) = (base.rows.dims(), Context::new(base, queries, wanted));
        let tiles = (MAX_BYTES_OF_TILES / (TILE * dims * size_of::<f64>())).clamp(1, MAX_TILES);
        for queries in queries.chunks(tiles * TILE) {
            dispatch!(base.instructions, simd => {
                let tiles = self.visit(simd, queries, &context, out)?;
                for (query, mut candidates) in tiles.into_iter().flatten().enumerate() {
                    let own_row = queries.first_own_row.map(|row| row + query);
                    out.push_others(candidates.finish(&context), own_row, wanted)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

struct Tile<'a, S: Simd> {
    simd: S,
    axes: Vec<[F64s<S>; GROUPS]>,
    queries: Vec<Candidates<'a, S>>,
    /// Each query's limit as a length, with room for rounding; negative in an empty lane.
    reaches: [f64; TILE],
    /// For each block, each query's distance to its centre.
    spans: Vec<[f64; TILE]>,
    is_nearest: Vec<bool>,
}

impl<'a, S: Simd> Tile<'a, S> {
    #[inline(always)]
    fn new(simd: S, queries: Queries<'a>, blocks: &[Block], context: &Context) -> Self {
        let zero = simd.splat(0.0);
        let mut axes = vec![[zero; GROUPS]; queries.points.dims()];
        for group in 0..GROUPS {
            load_group(
                simd,
                queries.points,
                group * GROUP,
                axes.iter_mut().map(|axis| &mut axis[group]),
            );
        }

        let (mut spans, mut nearest) =
            (Vec::with_capacity(blocks.len()), [(f64::INFINITY, 0); TILE]);
        for (number, block) in blocks.iter().enumerate() {
            let lengths = spans_to(simd, context.base.metric, &axes, &block.center);
            for (nearest, &length) in nearest.iter_mut().zip(&lengths) {
                *nearest = if length < nearest.0 { (length, number) } else { *nearest };
            }
            spans.push(lengths);
        }
        let mut is_nearest = vec![false; blocks.len()];
        nearest.iter().for_each(|&(_, number)| is_nearest[number] = true);

        let mut all = Vec::with_capacity(TILE);
        for (query, row) in queries.points.rows().enumerate() {
            let mut candidates = Candidates::new(simd, context);
            candidates.start(row, queries.radius(query), context);
            all.push(candidates);
        }
        let mut tile = Self { simd, axes, queries: all, reaches: [-1.0; TILE], spans, is_nearest };
        tile.update_reaches(context);
        tile
    }

    #[inline(always)]
    fn update_reaches(&mut self, context: &Context) {
        let is_square = context.base.metric.has_euclidean_norm();
        for (reach, query) in self.reaches.iter_mut().zip(&self.queries) {
            let length = if is_square { query.limit.sqrt() } else { query.limit };
            *reach = Metric::Euclidean.padded(length, self.axes.len());
        }
    }

    /// The rows of the block that some query can reach. By the triangle inequality, such a row is
    /// about as far from the centre as that query; each end of the block is cut on its own.
    #[inline(always)]
    fn ring(&self, number: usize, block: &Block) -> Option<Range<usize>> {
        let (mut inner, mut outer) = (f64::INFINITY, 0.0);
        let dims = self.axes.len();
        for (&span, &reach) in self.spans[number].iter().zip(&self.reaches).take(self.queries.len())
        {
            let farthest = Metric::Euclidean.padded(span + reach, dims);
            let nearest = if reach < span { 2.0 * span - farthest } else { 0.0 };
            if nearest <= block.radius {
                (inner, outer) = (inner.min(nearest), farthest.max(outer));
            }
        }
        if inner > block.radius {
            return None;
        }
        let first = block.spans.iter().position(|&span| span >= inner)?;
        Some(first..block.spans.iter().rposition(|&span| span <= outer)? + 1)
    }

    /// Returns the number of products computed.
    #[inline(always)]
    fn scan(
        &mut self,
        number: usize,
        block: &Block,
        offsets: &mut [[F32s<S>; 2]],
        context: &Context,
    ) -> u64 {
        let Some(mut rows) = self.ring(number, block) else { return 0 };
        if block.is_pile && !context.wanted.ties {
            rows.end = rows.end.min(context.wanted.k);
        }
        let (simd, mut scales) = (self.simd, [self.simd.splat(0.0); GROUPS]);
        for (scale, spans) in scales.iter_mut().zip(self.spans[number].as_chunks().0) {
            *scale = simd.load(
                spans.map(|span| if span > FAR * block.radius { 0.0 } else { 1.0 / block.radius }),
            );
        }
        for ((offset, axis), &center) in offsets.iter_mut().zip(&self.axes).zip(&block.center) {
            for (half, offset) in offset.iter_mut().enumerate() {
                let (low, high) = (2 * half, 2 * half + 1);
                *offset = simd.narrow(
                    (axis[low] - center) * scales[low],
                    (axis[high] - center) * scales[high],
                );
            }
        }
        if S::IS_ROOMY {
            self.filter::<MAX_STRIP>(number, block, rows.clone(), offsets, context);
        } else {
            self.filter::<3>(number, block, rows.clone(), offsets, context);
        }
        self.update_reaches(context);
        (rows.len() * TILE) as u64
    }

    /// Offers each query the rows whose lower bounds are within its limit, `STRIP` rows at a time.
    #[inline(always)]
    fn filter<const STRIP: usize>(
        &mut self,
        number: usize,
        block: &Block,
        rows: Range<usize>,
        offsets: &[[F32s<S>; 2]],
        context: &Context,
    ) {
        let (error, unit) = (product_error(offsets.len()), block.radius * block.radius);
        let (metric, spans) = (context.base.metric, self.spans[number]);
        let is_square = metric.has_euclidean_norm();
        // A row's lower bound is its query's floor less `factor` times the filter's sum.
        let (factor, slack) = match is_square {
            true => (2.0 * unit, UNDERFLOW * unit + f64::MIN_POSITIVE),
            false => (block.radius, error * block.radius),
        };
        let floors = spans.map(|span| match is_square {
            true => (1.0 - error) * span * span - slack,
            false if span > FAR * block.radius => (1.0 - error) * span - slack,
            false => -error * span - slack,
        });
        let per_factor = 1.0 / factor;
        let threshold = |floor: f64, limit: f64| (floor - limit) * per_factor;
        let mut thresholds = [f64::INFINITY; TILE];
        for (lane, query) in self.queries.iter().enumerate() {
            thresholds[lane] = threshold(floors[lane], query.limit);
        }
        let mut bars = self.narrowed(&thresholds);

        for first in rows.clone().step_by(STRIP) {
            let products = match metric {
                Metric::Manhattan => {
                    minus_lengths::<S, STRIP, true>(self.simd, block, first, offsets)
                }
                Metric::Chebyshev => {
                    minus_lengths::<S, STRIP, false>(self.simd, block, first, offsets)
                }
                _ => products::<S, STRIP>(self.simd, block, first, offsets),
            };
            let mut best = products[0];
            for product in &products[1..] {
                best = [best[0].max(product[0]), best[1].max(product[1])];
            }
            if !bars[0].any_below(best[0]) && !bars[1].any_below(best[1]) {
                continue;
            }
            for (row, product) in (first..rows.end).zip(&products) {
                let mut lanes = bars[0].below(product[0]) | bars[1].below(product[1]) << (TILE / 2);
                while lanes != 0 {
                    let lane = lanes.trailing_zeros() as usize;
                    lanes &= lanes - 1;
                    let product = product[lane / (TILE / 2)].lanes()[lane % (TILE / 2)];
                    let lower = floors[lane] - factor * f64::from(product);
                    let size = if is_square {
                        spans[lane].powi(2) + block.spans[row].powi(2)
                    } else {
                        spans[lane]
                    };
                    let upper = lower + 2.0 * (error * size + slack);
                    let candidate =
                        Candidate { lower, upper, row: (block.rows.start + row) as u32 };
                    let query = &mut self.queries[lane];
                    query.offer(candidate, context);
                    thresholds[lane] = threshold(floors[lane], query.limit);
                }
            }
            bars = self.narrowed(&thresholds);
        }
    }

    #[inline(always)]
    fn narrowed(&self, lanes: &[f64; TILE]) -> [F32s<S>; 2] {
        let (simd, (groups, _)) = (self.simd, lanes.as_chunks());
        let low = simd.narrow(simd.load(groups[0]), simd.load(groups[1]));
        [low, simd.narrow(simd.load(groups[2]), simd.load(groups[3]))]
    }
}

/// Each query's length from a centre, in the metric's norm.
#[inline(always)]
fn spans_to<S: Simd>(
    simd: S,
    metric: Metric,
    axes: &[[F64s<S>; GROUPS]],
    center: &[f64],
) -> [f64; TILE] {
    let mut sums = [simd.splat(0.0); GROUPS];
    for (axis, &center) in axes.iter().zip(center) {
        for (sum, &query) in sums.iter_mut().zip(axis) {
            let gap = query - center;
            *sum = match metric {
                Metric::Manhattan => *sum + gap.abs(),
                Metric::Chebyshev => sum.max(gap.abs()),
                _ => gap.mul_add(gap, *sum),
            };
        }
    }
    let mut lengths = [0.0; TILE];
    for (lengths, sums) in lengths.as_chunks_mut().0.iter_mut().zip(&sums) {
        *lengths =
            if metric.has_euclidean_norm() { sums.lanes().map(f64::sqrt) } else { *sums.lanes() };
    }
    lengths
}
