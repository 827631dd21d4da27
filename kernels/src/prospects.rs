//! One query's rows that have passed an f32 filter, and wait for a reported distance.
//!
//! Most are overtaken by nearer rows and never need one.

use crate::metric::Margin;
use crate::neighbors::Candidate;
use crate::shortlist::Shortlist;
use crate::simd::{F64s, GROUP, Simd, Vector, WideVector};
use crate::{Base, Queries, Wanted};

/// Keeping k bounds sorted costs k / 8 steps for each row; above this, selecting now and then is cheaper.
const MAX_SORTED_K: usize = 160;
/// Rows that may wait beyond a multiple of those wanted.
const SPARE_ROWS: usize = 64;

/// A row whose squared length from the query lies between two bounds.
#[derive(Clone, Copy)]
pub(crate) struct Prospect {
    pub lower: f64,
    pub upper: f64,
    pub row: u32,
}

/// What all the queries of a search share.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub base: Base<'a>,
    pub wanted: Wanted,
    pub margin: Margin,
}

impl<'a> Terms<'a> {
    pub fn new(base: Base<'a>, queries: Queries, wanted: Wanted) -> Self {
        let margin = Margin::new(base.metric, base.rows.dims(), 0.0);
        Self { base, wanted: wanted.counting_own_row(queries), margin }
    }
}

pub(crate) struct Prospects<'a, S: Simd> {
    simd: S,
    query: &'a [f64],
    /// Squares from here up are of no use.
    pub limit: f64,
    /// The k least upper bounds, rising to the last lane. Empty if k is large.
    least: Vec<F64s<S>>,
    waiting: Vec<Prospect>,
    room: usize,
    shortlist: Shortlist,
}

impl<'a, S: Simd> Prospects<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, terms: &Terms) -> Self {
        let k = terms.wanted.k;
        let (vectors, room) = match k {
            ..=MAX_SORTED_K => (k.div_ceil(GROUP), 2 * k + SPARE_ROWS),
            // If every row within the radius is wanted, none is overtaken, so few need wait.
            _ if k >= terms.base.rows.len() => (0, SPARE_ROWS),
            _ => (0, 2 * k),
        };
        let (least, waiting) = (vec![simd.splat(0.0); vectors], Vec::with_capacity(SPARE_ROWS));
        Self { simd, query: &[], limit: 0.0, least, waiting, room, shortlist: Shortlist::default() }
    }

    #[inline(always)]
    pub fn start(&mut self, query: &'a [f64], radius: f64, terms: &Terms) {
        (self.query, self.limit) = (query, terms.margin.beyond_distance(radius));
        self.waiting.clear();
        self.shortlist.reset(radius, terms.wanted);
        self.least.fill(self.simd.splat(f64::INFINITY));
        let unused = (self.least.len() * GROUP).saturating_sub(terms.wanted.k);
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
    pub fn offer(&mut self, prospect: Prospect, terms: &Terms) {
        let (upper, mut before) =
            (self.simd.splat(prospect.upper), self.simd.splat(f64::NEG_INFINITY));
        let mut last = self.simd.splat(f64::INFINITY);
        for bounds in &mut self.least {
            last = bounds.min(upper).max(bounds.shifted_up(before));
            before = std::mem::replace(bounds, last);
        }
        let limit = terms.margin.beyond(last.lanes()[GROUP - 1]);
        self.limit = if limit < self.limit { limit } else { self.limit };
        self.waiting.push(prospect);
        if self.waiting.len() >= self.room {
            self.make_room(terms);
        }
    }

    #[cold]
    fn make_room(&mut self, terms: &Terms) {
        self.drop_overtaken(terms);
        // Near ties, which only reported distances can tell apart.
        if self.waiting.len() > self.room / 4 * 3 {
            self.settle(terms);
            self.shortlist.tighten_if_due(terms.wanted, terms.base.ids);
            self.limit = self.limit.min(terms.margin.beyond_distance(self.shortlist.radius));
        }
    }

    #[inline(always)]
    fn drop_overtaken(&mut self, terms: &Terms) {
        if self.least.is_empty() && self.waiting.len() >= terms.wanted.k {
            let by_upper = |prospect: &Prospect| prospect.upper.to_bits();
            let (_, last, _) =
                self.waiting.select_nth_unstable_by_key(terms.wanted.k - 1, by_upper);
            self.limit = self.limit.min(terms.margin.beyond(last.upper));
        }
        // Without a branch, which would be a toss-up.
        let (waiting, mut kept) = (&mut self.waiting[..], 0);
        for at in 0..waiting.len() {
            let prospect = waiting[at];
            waiting[kept] = prospect;
            kept += usize::from(prospect.lower < self.limit);
        }
        self.waiting.truncate(kept);
    }

    #[inline(always)]
    fn settle(&mut self, terms: &Terms) {
        let (base, mut scratch) = (terms.base, Vec::new());
        for Prospect { row, .. } in self.waiting.drain(..) {
            let distance =
                base.metric.distance(self.query, base.rows.row(row as usize, &mut scratch));
            if distance <= self.shortlist.radius {
                self.shortlist.found.push(Candidate { distance, row });
            }
        }
    }

    /// The wanted rows, in order.
    #[inline(always)]
    pub fn finish(&mut self, terms: &Terms) -> &[Candidate] {
        self.drop_overtaken(terms);
        self.settle(terms);
        self.shortlist.finish(terms.wanted, terms.base.ids);
        self.found()
    }

    /// What [`finish`](Self::finish) last gave.
    pub fn found(&self) -> &[Candidate] {
        &self.shortlist.found
    }
}
