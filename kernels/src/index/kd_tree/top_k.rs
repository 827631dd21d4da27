//! The fast collector: each lane's k + 1 least estimates, kept sorted without a branch.
//!
//! A slot holds an estimate whose low bits are replaced by the row's number, so one `min` and
//! one `max` move both. The extra slot shows whether the k-th place is contested; such lanes are
//! settled by [`Gather`](super::gather::Gather). On a grid most are, so more slots hold the rivals.

use super::walk::Collector;
use crate::metric::Margin;
use crate::simd::{F64s, GROUP, Simd, Vector, WideVector};

/// Enough for the ties of a square grid.
const RIVAL_SLOTS: usize = 7;

/// The low bits that can hold the number of any of `rows` rows.
pub(super) fn row_mask(rows: usize) -> u64 {
    rows.next_power_of_two() as u64 - 1
}

pub(super) struct TopK<S: Simd> {
    simd: S,
    margin: Margin,
    row_mask: u64,
    k: usize,
    slots: Vec<F64s<S>>,
    has_tried_more_slots: bool,
    /// Where each lane's radius ends.
    reach: F64s<S>,
    limit: F64s<S>,
    /// Each lane must not find its own row, this one for the first lane.
    first_own_row: usize,
}

impl<S: Simd> TopK<S> {
    #[inline(always)]
    pub fn new(simd: S, margin: Margin, k: usize, rows: usize) -> Self {
        let none = simd.splat(f64::INFINITY);
        let (slots, row_mask) = (vec![none; k + 1], row_mask(rows));
        Self {
            simd,
            margin,
            row_mask,
            k,
            slots,
            has_tried_more_slots: false,
            reach: none,
            limit: none,
            first_own_row: 0,
        }
    }

    /// Starts a group. If its queries are rows of the tree, `first_own_row` is the first.
    #[inline(always)]
    pub fn reset(&mut self, reach: F64s<S>, first_own_row: Option<usize>) {
        self.slots.fill(self.simd.splat(f64::INFINITY));
        (self.reach, self.limit) = (reach, reach);
        self.first_own_row = first_own_row.unwrap_or(usize::MAX / 2);
    }

    /// Where a row stops being a rival for the k-th place.
    #[inline(always)]
    pub fn rival_limit(&self) -> F64s<S> {
        (self.slots[self.k - 1] * self.margin.factor + self.margin.term).min(self.reach)
    }

    #[inline(always)]
    fn runner_up(&self) -> F64s<S> {
        self.slots[self.slots.len() - 1].with_bits(self.row_mask, 0)
    }

    /// One bit for each lane whose k rows are not certain.
    #[inline(always)]
    pub fn contested(&self) -> u32 {
        self.runner_up().below(self.rival_limit())
    }

    /// After a group in which most lanes were contested.
    #[inline(always)]
    pub fn adapt_to_ties(&mut self) {
        let is_first_try = !std::mem::replace(&mut self.has_tried_more_slots, true);
        self.slots.resize(self.k + 1 + if is_first_try { RIVAL_SLOTS } else { 0 }, self.reach);
    }

    /// A lane's k rows, or fewer, and any rivals below its `limit`, in nearly the right order.
    #[inline(always)]
    pub fn rows(&self, lane: usize, limit: f64) -> impl Iterator<Item = usize> {
        let slots =
            self.slots[..self.slots.len() - 1].iter().map(move |slot| slot.lanes()[lane].to_bits());
        slots
            .enumerate()
            .take_while(move |&(rank, slot)| {
                f64::from_bits(slot & !self.row_mask)
                    < if rank < self.k { f64::INFINITY } else { limit }
            })
            .map(|(_, slot)| (slot & self.row_mask) as usize)
    }
}

/// Piles need no cutting: after k + 1 rows the limit falls to the pile's own estimate.
impl<S: Simd> Collector<S> for TopK<S> {
    #[inline(always)]
    fn limit(&self) -> F64s<S> {
        self.limit
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, mut estimates: [F64s<S>; N]) {
        let mut least = estimates[0];
        for &estimate in &estimates[1..] {
            least = least.min(estimate);
        }
        if !least.any_below(self.limit) {
            return;
        }
        for (row, estimate) in (first_row..).zip(&mut estimates) {
            *estimate = estimate.with_bits(self.row_mask, row as u64);
        }
        if (first_row + N - 1).wrapping_sub(self.first_own_row) < GROUP + N - 1 {
            let lanes = self.simd.load([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
            let (half, none) = (self.simd.splat(0.5), self.simd.splat(f64::INFINITY));
            for (row, estimate) in (first_row..).zip(&mut estimates) {
                let own_lane = row as f64 - self.first_own_row as f64;
                *estimate = (lanes - own_lane).abs().if_below(half, none, *estimate);
            }
        }
        for slot in &mut self.slots {
            let mut kept = *slot;
            for estimate in &mut estimates {
                (kept, *estimate) = (kept.min(*estimate), kept.max(*estimate));
            }
            *slot = kept;
        }
        self.limit = self.rival_limit().min(self.runner_up());
    }
}
