//! Takes *tiles* of queries, one in each f32 lane, through the blocks.

use std::ops::Range;

use rayon::prelude::*;

use super::block::{Block, MAX_STRIP, product_error};
use crate::index::search::{
    Base, Candidate, Candidates, Context, NeighborIndex, Neighbors, Queries, TooManyPairs, Wanted,
};
use crate::metric::Metric;
use crate::points::{Stored, load_group};
use crate::simd::{F32s, F64s, GROUP, Simd, Vector, dispatch};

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
    pub fn new(rows: Stored, block_ends: &[u32]) -> Self {
        let start_of = |block: usize| block.checked_sub(1).map_or(0, |at| block_ends[at] as usize);
        let blocks = block_ends.par_iter().enumerate();
        let blocks = blocks.map(|(block, &end)| Block::new(rows, start_of(block)..end as usize));
        Self { blocks: blocks.collect() }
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
            let mut squares = [zero; GROUPS];
            for (axis, &center) in axes.iter().zip(&block.center) {
                for (square, &query) in squares.iter_mut().zip(axis) {
                    *square = (query - center).mul_add(query - center, *square);
                }
            }
            let mut lengths = [0.0; TILE];
            for (lengths, squares) in lengths.chunks_exact_mut(GROUP).zip(&squares) {
                lengths
                    .iter_mut()
                    .zip(squares.lanes())
                    .for_each(|(length, square)| *length = square.sqrt());
            }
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
        tile.update_reaches();
        tile
    }

    #[inline(always)]
    fn update_reaches(&mut self) {
        for (reach, query) in self.reaches.iter_mut().zip(&self.queries) {
            *reach = Metric::Euclidean.padded(query.limit.sqrt(), self.axes.len());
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
        self.update_reaches();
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
        let slack = UNDERFLOW * unit + f64::MIN_POSITIVE;
        // A row's lower bound is its query's floor less twice the product.
        let floors = self.spans[number].map(|span| (1.0 - error) * span * span - slack);
        let threshold = |floor: f64, limit: f64| (floor - limit) * (0.5 / unit);
        let mut thresholds = [f64::INFINITY; TILE];
        for (lane, query) in self.queries.iter().enumerate() {
            thresholds[lane] = threshold(floors[lane], query.limit);
        }
        let mut bars = self.narrowed(&thresholds);

        for first in rows.clone().step_by(STRIP) {
            let products = products::<S, STRIP>(self.simd, block, first, offsets);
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
                    let lower = floors[lane] - 2.0 * unit * f64::from(product);
                    let squares = self.spans[number][lane].powi(2) + block.spans[row].powi(2);
                    let upper = lower + 2.0 * (error * squares + slack);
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

/// `q·x` plus the bias of `x`, for every query and the `STRIP` rows from `first`.
#[inline(always)]
fn products<S: Simd, const STRIP: usize>(
    simd: S,
    block: &Block,
    first: usize,
    offsets: &[[F32s<S>; 2]],
) -> [[F32s<S>; 2]; STRIP] {
    let dims = offsets.len();
    let mut rows = [&block.offsets[..]; STRIP];
    let mut sums = [offsets[0]; STRIP];
    for at in 0..STRIP {
        rows[at] = &block.offsets[(first + at) * dims..][..dims];
        sums[at] = [simd.splat_narrow(block.biases[first + at]); 2];
    }
    for (axis, queries) in offsets.iter().enumerate() {
        for (sum, row) in sums.iter_mut().zip(rows) {
            let x = simd.splat_narrow(row[axis]);
            *sum = [queries[0].mul_add(x, sum[0]), queries[1].mul_add(x, sum[1])];
        }
    }
    sums
}
