//! One query's rows that have passed the filter, and wait for a reported distance.
//!
//! Most are overtaken by nearer rows and never need one.

use crate::metric::Margin;
use crate::neighbors::Candidate;
use crate::shortlist::Shortlist;
use crate::{Base, Wanted};

/// Rows that may wait beyond twice those wanted.
const SPARE_ROWS: usize = 4;
/// If every row within the radius is wanted, none is overtaken, so few need wait.
const WAITING_IN_A_BALL: usize = 64;

/// A row whose squared length from the query lies between two bounds.
#[derive(Clone, Copy)]
pub(super) struct Prospect {
    pub lower: f64,
    pub upper: f64,
    pub row: u32,
}

/// What all the queries of a search share.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub base: Base<'a>,
    pub wanted: Wanted,
    pub margin: Margin,
}

pub(super) struct Prospects<'a> {
    query: &'a [f64],
    /// Squares from here up are of no use.
    pub limit: f64,
    waiting: Vec<Prospect>,
    room: usize,
    shortlist: Shortlist,
}

impl<'a> Prospects<'a> {
    pub fn new(query: &'a [f64], radius: f64, terms: &Terms) -> Self {
        let (mut shortlist, k) = (Shortlist::default(), terms.wanted.k);
        shortlist.reset(radius, terms.wanted);
        let room = if k < terms.base.rows.len() { 2 * k + SPARE_ROWS } else { WAITING_IN_A_BALL };
        let (limit, waiting) = (terms.margin.beyond_distance(radius), Vec::new());
        Self { query, limit, waiting, room, shortlist }
    }

    pub fn rows_held(&self) -> usize {
        self.shortlist.found.len()
    }

    /// Returns whether the limit may have fallen.
    #[inline(always)]
    pub fn offer(&mut self, prospect: Prospect, terms: &Terms) -> bool {
        self.waiting.push(prospect);
        let is_full = self.waiting.len() >= self.room;
        if is_full {
            self.drop_overtaken(terms);
            // Near ties, which only reported distances can tell apart.
            if self.waiting.len() > self.room / 4 * 3 {
                self.settle(terms);
            }
        }
        is_full
    }

    fn drop_overtaken(&mut self, terms: &Terms) {
        if self.waiting.len() >= terms.wanted.k {
            let by_upper = |prospect: &Prospect| prospect.upper.to_bits();
            let (_, last, _) =
                self.waiting.select_nth_unstable_by_key(terms.wanted.k - 1, by_upper);
            self.limit = self.limit.min(terms.margin.beyond(last.upper));
        }
        self.waiting.retain(|prospect| prospect.lower < self.limit);
    }

    fn settle(&mut self, terms: &Terms) {
        let (Terms { base, wanted, margin }, mut scratch) = (terms, Vec::new());
        for Prospect { row, .. } in self.waiting.drain(..) {
            let distance =
                base.metric.distance(self.query, base.rows.row(row as usize, &mut scratch));
            self.shortlist.offer(Candidate { distance, row }, *wanted, base.ids);
        }
        self.limit = self.limit.min(margin.beyond_distance(self.shortlist.radius));
    }

    /// The wanted rows, in order.
    pub fn finish(mut self, terms: &Terms) -> Vec<Candidate> {
        self.drop_overtaken(terms);
        self.settle(terms);
        self.shortlist.finish(terms.wanted, terms.base.ids);
        self.shortlist.found
    }
}
