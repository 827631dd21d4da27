//! One query's rows that have passed a filter, and wait for a reported distance.
//!
//! Most are overtaken by nearer rows and never need one.

use super::interface::Base;
use super::neighbors::Neighbor;
use super::query::{Queries, Wanted};
use super::shortlist::Shortlist;
use crate::metric::Margin;
use crate::points::{ABREAST, Stored};
use crate::simd::{F64s, GROUP, Simd, Vector, WideVector, prefetch};

/// Keeping k bounds sorted costs k / 8 steps for each row; above this, selecting now and then is cheaper.
const MAX_SORTED_K: usize = 160;
/// Narrower rows are measured faster one by one.
const LEAST_DIMS_ABREAST: usize = 64;
/// Rows that may wait beyond a multiple of those wanted.
const SPARE_ROWS: usize = 64;

/// A row whose squared length from the query lies between two bounds.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub lower: f64,
    pub upper: f64,
    pub row: u32,
}

/// What all the queries of a search share.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub base: Base<'a>,
    pub wanted: Wanted,
    pub margin: Margin,
}

impl<'a> Context<'a> {
    pub fn new(base: Base<'a>, queries: Queries, wanted: Wanted) -> Self {
        let margin = Margin::new(base.metric, base.rows.dims(), 0.0);
        Self { base, wanted: wanted.counting_own_row(queries), margin }
    }

    /// Measures candidates by their lower bounds, until the next is beyond the shortlist's radius.
    pub fn measure(
        &self,
        query: &[f64],
        candidates: &mut [Candidate],
        shortlist: &mut Shortlist,
        scratch: &mut Vec<f64>,
    ) {
        let Self { base, wanted, margin } = *self;
        candidates.sort_unstable_by(|a, b| a.lower.total_cmp(&b.lower));
        candidates.iter().take(ABREAST).for_each(|first| base.rows.prefetch(first.row));
        for first in (0..candidates.len()).step_by(ABREAST) {
            let limit = margin.beyond_distance(shortlist.radius);
            let mut next = candidates[first..].iter().take_while(|it| it.lower < limit);
            let (mut rows, mut count) = ([0; ABREAST], 0);
            for candidate in next.by_ref().take(ABREAST) {
                (rows[count], count) = (candidate.row, count + 1);
            }
            if count == 0 {
                return;
            }
            next.take(ABREAST).for_each(|later| base.rows.prefetch(later.row));
            let distances = base.rows.measure(base.metric, query, &rows[..count], scratch);
            for (&row, distance) in rows[..count].iter().zip(distances) {
                shortlist.offer(Neighbor { distance, row }, wanted, base.ids);
            }
            if shortlist.found.len() <= wanted.k.saturating_add(ABREAST) && wanted.k <= MAX_SORTED_K
            {
                shortlist.tighten(wanted, base.ids);
            }
        }
    }
}

/// One query's candidates, and the limit that they set.
pub(crate) struct Candidates<'a, S: Simd> {
    simd: S,
    query: &'a [f64],
    /// Squares from here up are of no use.
    pub limit: f64,
    /// The k least upper bounds, rising to the last lane. Empty if k is large.
    least: Vec<F64s<S>>,
    waiting: Vec<Candidate>,
    room: usize,
    /// How many near ties have had to be measured early.
    pub rivals: usize,
    shortlist: Shortlist,
}

impl<'a, S: Simd> Candidates<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, context: &Context) -> Self {
        let k = context.wanted.k;
        let (vectors, room) = match k {
            ..=MAX_SORTED_K => (k.div_ceil(GROUP), 2 * k + SPARE_ROWS),
            // If every row within the radius is wanted, none is overtaken, so few need wait.
            _ if k >= context.base.rows.len() => (0, SPARE_ROWS),
            _ => (0, 2 * k),
        };
        let (least, waiting) = (vec![simd.splat(0.0); vectors], Vec::with_capacity(SPARE_ROWS));
        Self {
            simd,
            query: &[],
            limit: 0.0,
            least,
            waiting,
            room,
            rivals: 0,
            shortlist: Shortlist::default(),
        }
    }

    #[inline(always)]
    pub fn start(&mut self, query: &'a [f64], radius: f64, context: &Context) {
        (self.query, self.limit) = (query, context.margin.beyond_distance(radius));
        self.waiting.clear();
        self.rivals = 0;
        self.shortlist.reset(radius, context.wanted);
        self.least.fill(self.simd.splat(f64::INFINITY));
        let unused = (self.least.len() * GROUP).saturating_sub(context.wanted.k);
        if let Some(first) = self.least.first_mut() {
            *first = self.simd.load(std::array::from_fn(|lane| {
                if lane < unused { f64::NEG_INFINITY } else { f64::INFINITY }
            }));
        }
    }

    pub fn rows_held(&self) -> usize {
        self.shortlist.found.len()
    }

    #[inline(always)]
    pub fn offer(&mut self, candidate: Candidate, context: &Context) {
        let (upper, mut before) =
            (self.simd.splat(candidate.upper), self.simd.splat(f64::NEG_INFINITY));
        let mut last = self.simd.splat(f64::INFINITY);
        for bounds in &mut self.least {
            last = bounds.min(upper).max(bounds.shifted_up(before));
            before = std::mem::replace(bounds, last);
        }
        let limit = context.margin.beyond(last.lanes()[GROUP - 1]);
        self.limit = if limit < self.limit { limit } else { self.limit };
        self.waiting.push(candidate);
        if self.waiting.len() >= self.room {
            self.make_room(context);
        }
    }

    #[cold]
    fn make_room(&mut self, context: &Context) {
        self.drop_overtaken(context);
        // Near ties, which only reported distances can tell apart.
        if self.waiting.len() > self.room / 4 * 3 {
            self.rivals += self.waiting.len();
            self.settle(context);
            self.shortlist.tighten_if_due(context.wanted, context.base.ids);
            self.limit = self.limit.min(context.margin.beyond_distance(self.shortlist.radius));
        }
    }

    #[inline(always)]
    fn drop_overtaken(&mut self, context: &Context) {
        if self.least.is_empty() && self.waiting.len() >= context.wanted.k {
            let by_upper = |a: &Candidate, b: &Candidate| a.upper.total_cmp(&b.upper);
            let (_, last, _) = self.waiting.select_nth_unstable_by(context.wanted.k - 1, by_upper);
            self.limit = self.limit.min(context.margin.beyond(last.upper));
        }
        // Without a branch, which would be a toss-up.
        let (waiting, mut kept) = (&mut self.waiting[..], 0);
        for at in 0..waiting.len() {
            let candidate = waiting[at];
            waiting[kept] = candidate;
            kept += usize::from(candidate.lower < self.limit);
        }
        self.waiting.truncate(kept);
    }

    #[inline(always)]
    fn settle(&mut self, context: &Context) {
        let (base, mut scratch) = (context.base, Vec::new());
        if self.query.len() >= LEAST_DIMS_ABREAST {
            context.measure(self.query, &mut self.waiting, &mut self.shortlist, &mut scratch);
            return self.waiting.clear();
        }
        for Candidate { row, .. } in self.waiting.drain(..) {
            let distance =
                base.metric.distance(self.query, base.rows.row(row as usize, &mut scratch));
            if distance <= self.shortlist.radius {
                self.shortlist.found.push(Neighbor { distance, row });
            }
        }
    }

    /// Asks for the rows that [`finish`](Self::finish) will measure.
    #[inline(always)]
    pub fn prepare_to_finish(&mut self, context: &Context) {
        self.drop_overtaken(context);
        if let Stored::Wide(points) = context.base.rows {
            self.waiting.iter().for_each(|candidate| prefetch(points.row(candidate.row as usize)));
        }
    }

    /// The wanted rows, in order.
    #[inline(always)]
    pub fn finish(&mut self, context: &Context) -> &[Neighbor] {
        self.drop_overtaken(context);
        self.settle(context);
        self.shortlist.finish(context.wanted, context.base.ids);
        self.found()
    }

    /// What [`finish`](Self::finish) last gave.
    pub fn found(&self) -> &[Neighbor] {
        &self.shortlist.found
    }
}
