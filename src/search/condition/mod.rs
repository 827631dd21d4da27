//! A `condition` on the pairs of a search.
//!
//! Comparisons of a neighbour's value with its query's become *keys*, by which an index and whole cells are
//! pruned. So do tests of the neighbour alone. Bounds on the distance become radii and floors. The
//! *residual* is tried on the nearest rows that pass those, and the search widens until enough are left.

mod cells;
mod keys;
mod parts;
mod slabs;
mod widening;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use datafusion::error::Result;
use pknn_udfs::neighbors::Origin;
use serde::{Deserialize, Serialize};

use self::parts::{Compiled, Parts, Role};
use crate::rows::Payload;

pub(crate) use cells::{Visits, share_extremes};
pub(crate) use keys::GroupKeys;
pub(crate) use slabs::SampleKeys;
pub(crate) use widening::Conditioned;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Condition {
    parts: Arc<Parts>,
    /// For each term, its column in the payload of its side.
    positions: Vec<usize>,
    /// The key that admits the least share of the base, with that share, if it is small.
    slabs: Option<(usize, f64)>,
}

/// Some pairs, as positions among queries and among their neighbours.
#[derive(Clone, Copy)]
pub(crate) struct Candidates<'a> {
    pub queries: (&'a Payload, &'a [u32]),
    pub neighbors: (&'a Payload, &'a [u32]),
    pub distances: &'a [f64],
}

impl Condition {
    /// `position` gives that of a column of either side in its payload.
    pub fn new(
        condition: &pknn_udfs::Condition,
        mut position: impl FnMut(Origin) -> usize,
    ) -> Result<Self> {
        let positions = condition.terms.iter().map(|term| position(term.origin)).collect();
        Ok(Self { parts: Arc::new(Parts::of(condition)?), positions, slabs: None })
    }

    pub fn text(&self) -> String {
        self.parts.expr.to_string()
    }

    /// For a function of one table: the columns that it reads, and itself for a payload that has them from `first` on.
    pub fn moved_to(&self, first: usize) -> (Vec<usize>, Self) {
        let mut read = self.positions.clone();
        read.sort_unstable();
        read.dedup();
        let positions = self
            .positions
            .iter()
            .map(|own| first + read.partition_point(|other| other < own))
            .collect();
        (read, Self { positions, ..self.clone() })
    }

    /// An expression of one side, for each of its rows.
    fn of_side(&self, compiled: &Compiled, payload: &Payload) -> Result<ArrayRef> {
        compiled.evaluate(payload.len(), |term| Ok(payload.0[self.positions[term]].clone()))
    }

    fn of_pairs(&self, compiled: &Compiled, pairs: Candidates) -> Result<BooleanBuffer> {
        let column = |term: usize| {
            let (payload, rows) = match self.parts.terms[term].role {
                Role::Query => pairs.queries,
                Role::Neighbor => pairs.neighbors,
                Role::Distance => {
                    return Ok(Arc::new(Float64Array::from(pairs.distances.to_vec())) as ArrayRef);
                }
            };
            Ok(take(&payload.0[self.positions[term]], &UInt32Array::from(rows.to_vec()), None)?)
        };
        Ok(are_true(&compiled.evaluate(pairs.distances.len(), column)?))
    }

    pub fn holds(&self, pairs: Candidates) -> Result<BooleanBuffer> {
        self.of_pairs(&self.parts.whole, pairs)
    }
}

fn are_true(flags: &ArrayRef) -> BooleanBuffer {
    let flags = flags.as_boolean();
    arrow::array::Array::nulls(flags)
        .map_or_else(|| flags.values().clone(), |valid| valid.inner() & flags.values())
}
