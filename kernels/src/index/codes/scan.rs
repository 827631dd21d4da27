//! Searches coded rows by trying them all.

use rayon::prelude::*;

use super::frame::{Codes, Frame};
use super::lanes::Lanes;
use super::shortlists::{Everyone, Joining, Shortlists};
use crate::index::search::{Base, Candidate, Candidates, Context, Neighbor, Queries, TooManyPairs};
use crate::points::Stored;
use crate::simd::bytes::TILE;
use crate::simd::{Simd, dispatch, set_bits};

/// So many bytes of codes stay in cache while tile after tile meets them.
const CACHED_BYTES: usize = 128 << 10;
const QUERIES_PER_TASK: usize = 8 * TILE;

pub(crate) struct CodeScan {
    frame: Frame,
    codes: Codes,
    /// The row of each code, rising.
    members: Vec<u32>,
    /// Each code's own number, to take ranges from.
    numbers: Vec<u32>,
    rows_in_cache: usize,
}

impl CodeScan {
    pub fn new(rows: Stored, frame: Frame, members: Vec<u32>) -> Self {
        let codes = frame.code_in_parallel(rows, &members);
        let rows_in_cache = (CACHED_BYTES / rows.dims()).next_multiple_of(48);
        Self { frame, numbers: codes.all().collect(), codes, members, rows_in_cache }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Every coded row's shortlist of the others and itself, from one product for each pair. Rows that
    /// follow each other lie near each other. Gives none if `most_bytes` are too few.
    pub fn join_own(
        &self,
        base: Base,
        (k, radius): (usize, f64),
        most_bytes: usize,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Option<Shortlists> {
        let reach = self.frame.reach(base.metric.reach(radius));
        let lists = Shortlists::new(&self.codes, k, reach, most_bytes)?;
        let joining = Joining {
            queries: &self.codes,
            base: &self.codes,
            lists: &lists,
            instructions: base.instructions,
        };
        self.numbers.par_chunks(TILE).for_each(|queries| {
            let (first, around) = (queries[0] as usize, QUERIES_PER_TASK.max(k.saturating_mul(4)));
            let rows =
                first.saturating_sub(around)..self.numbers.len().min(first.saturating_add(around));
            joining.seed(queries, &self.numbers[rows]);
        });
        // In order, so that the work of a row's own surroundings tightens its reach early.
        self.numbers.chunks(QUERIES_PER_TASK).par_bridge().filter(|_| !is_cancelled()).for_each(
            |queries| {
                let earlier = self.numbers[..queries[0] as usize].rchunks(self.rows_in_cache);
                joining.join_mutually(queries, earlier, &mut Everyone);
            },
        );
        Some(lists)
    }

    /// The wanted rows of a query that is itself the `row`, if its shortlist is whole.
    pub fn look_up(
        &self,
        lists: &Shortlists,
        row: usize,
        (query, radius): (&[f64], f64),
        context: &Context,
    ) -> Option<Vec<Neighbor>> {
        let own = self.members.binary_search(&(row as u32)).ok()?;
        let error = self.codes.error(own as u32);
        lists.measure(
            own,
            (&self.frame, error),
            |code| self.members[code as usize],
            (query, radius),
            context,
        )
    }

    /// Each query's wanted rows. Adds to the number of products `computed`.
    pub fn search(
        &self,
        queries: Queries,
        context: &Context,
        computed: &mut u64,
    ) -> Result<Vec<Vec<Neighbor>>, TooManyPairs> {
        let tiles = Vec::from_iter(Lanes::of(&self.frame.code_all(queries.points)));
        *computed += (queries.points.len() * self.members.len()) as u64;
        dispatch!(context.base.instructions, simd => {
            let mut all = Vec::with_capacity(queries.points.len());
            for (query, row) in queries.points.rows().enumerate() {
                all.push(Candidates::new(simd, context));
                all[query].start(row, queries.radius(query), context);
            }
            for rows in self.numbers.chunks(self.rows_in_cache) {
                for (lanes, candidates) in tiles.iter().zip(all.chunks_mut(TILE)) {
                    self.filter(simd, lanes, rows, candidates, context);
                }
                if context.wanted.may_overflow() {
                    context.wanted.check(all.iter().map(Candidates::rows_held).sum())?;
                }
            }
            let mut lists = Vec::with_capacity(all.len());
            for candidates in &mut all {
                lists.push(candidates.finish(context).to_vec());
            }
            Ok(lists)
        })
    }

    #[inline(always)]
    fn filter<S: Simd>(
        &self,
        simd: S,
        lanes: &Lanes,
        rows: &[u32],
        candidates: &mut [Candidates<S>],
        context: &Context,
    ) {
        let reach = |lane: usize, limit: f64| self.frame.reach(limit.sqrt()) + lanes.errors[lane];
        let mut reaches = [0.0; TILE];
        for (lane, candidates) in candidates.iter().enumerate() {
            reaches[lane] = reach(lane, candidates.limit);
        }
        lanes.for_each_square(
            (simd, context.base.instructions),
            &self.codes,
            rows,
            #[inline(always)]
            |row, squares| {
                let error = self.codes.error(row);
                for lane in set_bits(Lanes::within(simd, squares, &reaches, error) & lanes.used()) {
                    let (length, error) =
                        (squares[lane].max(0.0).sqrt(), error + lanes.errors[lane]);
                    let (lower, upper) =
                        (self.frame.square(length - error), self.frame.square(length + error));
                    candidates[lane].offer(
                        Candidate { lower, upper, row: self.members[row as usize] },
                        context,
                    );
                    reaches[lane] = reach(lane, candidates[lane].limit);
                }
            },
        );
    }
}
