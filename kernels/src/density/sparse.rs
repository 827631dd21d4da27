//! Counts and joins the sparse rows within a distance, without listing them.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::link::Linking;
use crate::index::{Bounds, Inverted, NO_ELEMENT, Scratch};
use crate::points::{SparseRow, SparseRows};

const QUERIES_AT_ONCE: usize = 64;

impl Inverted {
    /// Adds to `computed` if the bounds do not tell.
    fn is_within(
        &self,
        rows: SparseRows,
        query: SparseRow,
        bounds: Bounds,
        eps: f64,
        computed: &mut u64,
    ) -> bool {
        bounds.upper <= self.square_of(eps) || {
            *computed += 1;
            query.distance(rows.row(self.rows_of(bounds.pile).start), self.metric) <= eps
        }
    }

    /// As [`Index::count`](crate::index::Index::count).
    pub fn count(
        &self,
        rows: SparseRows,
        weights: &[u32],
        queries: SparseRows,
        eps: f64,
        lacking: &mut [u32],
    ) -> u64 {
        let (mut scratch, mut computed, limit) = (Scratch::default(), 0, self.square_of(eps));
        for (query, lacking) in queries.rows().zip(lacking).filter(|(_, lacking)| **lacking > 0) {
            self.scan(query, limit, &mut scratch, |bounds| {
                if self.is_within(rows, query, bounds, eps, &mut computed) {
                    let weights = weights[self.rows_of(bounds.pile)].iter();
                    *lacking = weights.fold(*lacking, |rest, &weight| rest.saturating_sub(weight));
                }
                if *lacking == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(limit) }
            });
        }
        computed
    }

    /// Joins the `elements` of the index's rows with those of `queries`.
    pub fn link(
        &self,
        linking: &Linking,
        rows: SparseRows,
        elements: &[u32],
        queries: SparseRows,
        query_elements: &[u32],
    ) {
        let (&Linking { eps, union_find, .. }, limit) = (linking, self.square_of(linking.eps));
        let tasks = query_elements.par_chunks(QUERIES_AT_ONCE).enumerate();
        tasks.filter(|_| !(linking.is_cancelled)()).for_each(|(task, own)| {
            let (mut scratch, mut computed) = (Scratch::default(), 0);
            for (query, &own) in
                (task * QUERIES_AT_ONCE..).zip(own).filter(|it| *it.1 != NO_ELEMENT)
            {
                let query = queries.row(query);
                self.scan(query, limit, &mut scratch, |bounds| {
                    for &other in &elements[self.rows_of(bounds.pile)] {
                        if other != NO_ELEMENT
                            && union_find.root(other) != union_find.root(own)
                            && self.is_within(rows, query, bounds, eps, &mut computed)
                        {
                            union_find.join(own, other);
                        }
                    }
                    ControlFlow::Continue(limit)
                });
            }
            linking.distances_computed.fetch_add(computed, Relaxed);
        });
    }
}
