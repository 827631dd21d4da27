//! Finds the rows whose products with a query are greatest.
//!
//! A row is its block's centre plus an offset. The product with the centre is taken once for the
//! block, and that with the offset is bounded by the block's radius, and then by codes.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::blocks::{is_pile, spans};
use super::codes::{Codes, Frame, Lanes};
use super::search::{
    Base, Candidate, Candidates, Context, Neighbor, NeighborIndex, Neighbors, Queries,
    TooManyPairs, Wanted,
};
use crate::metric::{Metric, UNDERFLOW, normalize, rounding};
use crate::points::{Points, Stored};
use crate::simd::bytes::{PANEL, TILE};
use crate::simd::{GROUP, Simd, Vector, dispatch, set_bits};

/// No code of a unit vector is longer.
const LONGEST_CODE: f32 = 1.1;

pub(super) struct InnerProducts {
    blocks: Vec<Block>,
    /// Every row ties for a query of zeros.
    by_id: OnceLock<Vec<u32>>,
}

struct Block {
    rows: Range<usize>,
    /// Its origin is the centre, and no row is a unit from there.
    frame: Frame,
    /// No row is longer.
    longest: f64,
    codes: Codes,
    is_pile: bool,
}

/// What a query has of a block, before its codes: a row's distance is `offset` less `unit` times the
/// product of the two directions, to within `slack`.
#[derive(Clone, Copy, Default)]
struct Frontage {
    offset: f64,
    unit: f64,
    slack: f64,
}

impl InnerProducts {
    pub fn new(rows: Stored, blocks: &[Range<usize>]) -> Self {
        let block = |block: &Range<usize>| {
            let members = Vec::from_iter(block.start as u32..block.end as u32);
            let center = rows.mean(members.iter().copied());
            let spans = spans(rows, Metric::Euclidean, members.iter().copied(), &center);
            let radius =
                Metric::Euclidean.padded(spans.into_iter().fold(0.0, f64::max), rows.dims());
            let longest = Metric::Euclidean.length(center.iter().copied()) + UNDERFLOW + radius;
            let frame = Frame::new(center, radius);
            let (codes, is_pile) = (frame.code(rows, &members), is_pile(rows.slice(block.clone())));
            Block { rows: block.clone(), frame, longest, codes, is_pile }
        };
        Self { blocks: blocks.par_iter().map(block).collect(), by_id: OnceLock::new() }
    }

    fn for_zeros(&self, radius: f64, Context { base, wanted, .. }: &Context) -> Vec<Neighbor> {
        let rows = self.by_id.get_or_init(|| {
            let mut rows = Vec::from_iter(0..base.rows.len() as u32);
            rows.sort_by(|&a, &b| (base.ids)(a as usize, b as usize));
            rows
        });
        let rows = rows.iter().take(if wanted.ties { usize::MAX } else { wanted.k });
        rows.take_while(|_| radius >= 0.0).map(|&row| Neighbor { distance: 0.0, row }).collect()
    }

    #[inline(always)]
    fn search_tile<S: Simd>(
        &self,
        simd: S,
        queries: Queries,
        context: &Context,
        out: &mut Neighbors,
    ) -> Result<Vec<Vec<Neighbor>>, TooManyPairs> {
        let (dims, mut directions) = (queries.points.dims(), queries.points.values().to_vec());
        let (mut all, mut lengths, mut open) = (Vec::new(), Vec::new(), 0u64);
        for (lane, (direction, query)) in
            directions.chunks_exact_mut(dims).zip(queries.points.rows()).enumerate()
        {
            open |= u64::from(normalize(direction)) << lane;
            lengths.push(dot(simd, direction, query));
            all.push(Candidates::new(simd, context));
            all[lane].start(query, queries.radius(lane), context);
        }
        let codes = Frame::new(vec![0.0; dims], 1.0).code_all(Points::new(&directions, dims));
        let lanes = Lanes::of(&codes).next().unwrap_or_default();

        let (mut frontages, mut order) =
            (vec![[Frontage::default(); TILE]; self.blocks.len()], Vec::new());
        for (block, frontages) in self.blocks.iter().zip(&mut frontages) {
            let mut best = f64::INFINITY;
            for lane in set_bits(open) {
                let offset = -dot(simd, queries.points.row(lane), block.frame.origin());
                let slack = rounding(dims) * lengths[lane] * block.longest + f64::MIN_POSITIVE;
                frontages[lane] =
                    Frontage { offset, unit: lengths[lane] / block.frame.scale, slack };
                best = best.min(offset / lengths[lane]);
            }
            order.push((best, order.len()));
        }
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (_, at) in order {
            out.distances_computed +=
                self.blocks[at].filter(simd, (&lanes, open), &frontages[at], &mut all, context);
            if context.wanted.may_overflow() {
                context
                    .wanted
                    .check(out.rows.len() + all.iter().map(Candidates::rows_held).sum::<usize>())?;
            }
        }
        let (mut lists, mut held) = (Vec::new(), out.rows.len());
        for (lane, candidates) in all.iter_mut().enumerate() {
            lists.push(match open >> lane & 1 {
                0 => self.for_zeros(queries.radius(lane), context),
                _ => candidates.finish(context).to_vec(),
            });
            held += lists[lane].len().saturating_sub(1);
            context.wanted.check(held)?;
        }
        Ok(lists)
    }
}

impl Block {
    /// Returns the number of products computed.
    #[inline(always)]
    fn filter<S: Simd>(
        &self,
        simd: S,
        (lanes, open): (&Lanes, u64),
        frontages: &[Frontage; TILE],
        all: &mut [Candidates<S>],
        context: &Context,
    ) -> u64 {
        // The least product of directions, less the query's error, that is of use.
        let bar = |lane: usize, limit: f64| {
            let Frontage { offset, unit, slack } = frontages[lane];
            (((offset - slack - limit) / unit.max(f64::MIN_POSITIVE)).clamp(-4.0, 4.0) as f32)
                - lanes.errors[lane]
        };
        let (mut bars, mut near) = ([f32::INFINITY; TILE], 0u64);
        for lane in set_bits(open) {
            bars[lane] = bar(lane, all[lane].limit);
            near |= u64::from(bars[lane] <= 1.0) << lane;
        }
        let is_cut = self.is_pile && !context.wanted.ties;
        let rows = Vec::from_iter(self.codes.all().take(if near == 0 {
            0
        } else if is_cut {
            context.wanted.k
        } else {
            usize::MAX
        }));
        lanes.for_each_product(
            context.base.instructions,
            &self.codes,
            &rows,
            #[inline(always)]
            |row, products| {
                let code = self.codes.rows[row as usize];
                let (error, mut passed) = (LONGEST_CODE * code.error, 0);
                for (panel, products) in products.as_chunks_mut::<PANEL>().0.iter_mut().enumerate()
                {
                    let own = simd.load_narrow(*products)
                        * code.step
                        * simd.load_narrow(lanes.steps.as_chunks().0[panel]);
                    *products = *own.lanes();
                    passed |=
                        u64::from(simd.load_narrow(bars.as_chunks().0[panel]).below(own + error))
                            << (panel * PANEL);
                }
                for lane in set_bits(passed & near) {
                    let Frontage { offset, unit, slack } = frontages[lane];
                    let estimate = offset - unit * f64::from(products[lane]);
                    let error = unit * f64::from(error + lanes.errors[lane]) + slack;
                    let row = self.rows.start as u32 + row;
                    all[lane].offer(
                        Candidate { lower: estimate - error, upper: estimate + error, row },
                        context,
                    );
                    bars[lane] = bar(lane, all[lane].limit);
                }
            },
        );
        (rows.len() * lanes.len) as u64
    }
}

/// Summed in any order.
#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) =
        (a.as_chunks::<{ 2 * GROUP }>(), b.as_chunks::<{ 2 * GROUP }>());
    let mut sums = [simd.splat(0.0); 2];
    for (a, b) in a.iter().zip(b) {
        for (half, sum) in sums.iter_mut().enumerate() {
            *sum = simd.load(a.as_chunks().0[half]).mul_add(simd.load(b.as_chunks().0[half]), *sum);
        }
    }
    let whole = if a.is_empty() { 0.0 } else { (sums[0] + sums[1]).lanes().iter().sum() };
    a_rest.iter().zip(b_rest).fold(whole, |sum, (a, b)| sum + a * b)
}

impl NeighborIndex for InnerProducts {
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let context = Context::new(base, queries, wanted);
        for queries in queries.chunks(TILE) {
            let lists = dispatch!(base.instructions, simd => self.search_tile(simd, queries, &context, out))?;
            for (query, list) in lists.iter().enumerate() {
                out.push_nearest_others(
                    list,
                    queries.first_own_row.map(|first| first + query),
                    wanted,
                )?;
            }
        }
        Ok(())
    }
}
