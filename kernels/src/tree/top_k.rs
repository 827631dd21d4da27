//! The fast collector: each lane's k + 1 least estimates, kept sorted without a branch.
//!
//! A slot holds an estimate whose low bits are replaced by the row's number, so one `min` and
//! one `max` move both. The extra slot shows whether the k-th place is contested; such lanes are
//! settled by [`Gather`](super::gather::Gather).

use fearless_simd::{Simd, f64x8, prelude::*};

use super::walk::{Collector, Margin};
use crate::simd::GROUP;

pub(super) struct TopK<S: Simd> {
    simd: S,
    margin: Margin,
    slots: Vec<f64x8<S>>,
    /// Where each lane's radius ends.
    reach: f64x8<S>,
    limit: f64x8<S>,
    /// The row that each lane must not find, or -1.
    own_rows: f64x8<S>,
    first_own_row: usize,
}

impl<S: Simd> TopK<S> {
    #[inline(always)]
    pub fn new(simd: S, margin: Margin, k: usize) -> Self {
        let none = f64x8::splat(simd, f64::INFINITY);
        let slots = vec![none; k + 1];
        Self { simd, margin, slots, reach: none, limit: none, own_rows: none, first_own_row: 0 }
    }

    /// Starts a group. If its queries are rows of the tree, `first_own_row` is the first.
    #[inline(always)]
    pub fn reset(&mut self, radii: f64x8<S>, first_own_row: Option<usize>) {
        self.slots.fill(f64x8::splat(self.simd, f64::INFINITY));
        self.reach = self.margin.beyond_distance(radii);
        self.limit = self.reach;
        self.first_own_row = first_own_row.unwrap_or(usize::MAX / 2);
        let lanes = f64x8::load_array(self.simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        self.own_rows = lanes + self.first_own_row as f64;
    }

    #[inline(always)]
    fn without_row(&self, slot: f64x8<S>) -> f64x8<S> {
        f64x8::from_bits(slot.to_bits() & !self.margin.row_mask)
    }

    /// Where a row stops being a rival for the k-th place.
    #[inline(always)]
    pub fn rival_limit(&self) -> f64x8<S> {
        self.margin.beyond(self.slots[self.slots.len() - 2]).min(self.reach)
    }

    #[inline(always)]
    fn runner_up(&self) -> f64x8<S> {
        self.without_row(self.slots[self.slots.len() - 1])
    }

    /// One bit for each lane whose k rows are not certain.
    #[inline(always)]
    pub fn contested(&self) -> u64 {
        self.runner_up().simd_lt(self.rival_limit()).to_bitmask()
    }

    /// A lane's k rows, or fewer, in nearly the right order.
    #[inline(always)]
    pub fn rows(&self, lane: usize) -> impl Iterator<Item = usize> {
        let slots =
            self.slots[..self.slots.len() - 1].iter().map(move |slot| slot.as_array()[lane]);
        slots
            .take_while(|&slot| slot < f64::INFINITY)
            .map(|slot| (slot.to_bits() & self.margin.row_mask) as usize)
    }
}

impl<S: Simd> Collector<S> for TopK<S> {
    #[inline(always)]
    fn limit(&self) -> f64x8<S> {
        self.limit
    }

    #[inline(always)]
    fn pile_rows(&self) -> Option<usize> {
        // The limit falls to the pile's own estimate after k + 1 rows, which prunes the rest.
        None
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, mut estimates: [f64x8<S>; N]) {
        let mut least = estimates[0];
        for &estimate in &estimates[1..] {
            least = least.min(estimate);
        }
        if !least.simd_lt(self.limit).any_true() {
            return;
        }
        for (row, estimate) in (first_row..).zip(&mut estimates) {
            *estimate = f64x8::from_bits(self.without_row(*estimate).to_bits() | row as u64);
        }
        // Batches are aligned, so one lies wholly inside the group or outside it.
        if first_row.wrapping_sub(self.first_own_row) < GROUP {
            let none = f64x8::splat(self.simd, f64::INFINITY);
            for (row, estimate) in (first_row..).zip(&mut estimates) {
                *estimate = self.own_rows.simd_eq(row as f64).select(none, *estimate);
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
