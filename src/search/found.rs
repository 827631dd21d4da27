//! The neighbours found so far for one slice of queries.

use std::ops::Range;

use arrow::array::{Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave;

use datafusion::error::Result;
use pknn_kernels::{Neighbors, lists_ending_at};

use super::Limits;
use crate::rows::Payload;
use crate::runtime::block;

/// Neighbours, each with its distance from a query.
pub(crate) struct Pairs {
    pub distances: ScalarBuffer<f64>,
    pub payload: Payload,
}

impl Pairs {
    pub fn new(distances: Vec<f64>, rows: Vec<u32>, payload: &Payload) -> Result<Self> {
        Ok(Self { distances: distances.into(), payload: payload.take(&UInt32Array::from(rows))? })
    }

    /// Each pick is a position in `sources`, and a row there.
    pub fn picked(
        distances: Vec<f64>,
        picks: &[(usize, usize)],
        sources: &[&Payload],
    ) -> Result<Self> {
        let column = |at: usize| {
            interleave(
                &sources.iter().map(|payload| payload.0[at].as_ref()).collect::<Vec<&dyn Array>>(),
                picks,
            )
        };
        let payload = (0..sources[0].0.len()).map(column).collect::<Result<_, _>>()?;
        Ok(Self { distances: distances.into(), payload: Payload(payload) })
    }
}

block!(Pairs { distances, payload });

pub(crate) struct Found {
    /// Where each query's list ends.
    pub ends: Vec<usize>,
    pub pairs: Pairs,
}

impl Found {
    /// `payload` are those of the rows searched.
    pub fn new(neighbors: Neighbors, payload: &Payload) -> Result<Self> {
        Ok(Self {
            ends: neighbors.ends,
            pairs: Pairs::new(neighbors.distances, neighbors.rows, payload)?,
        })
    }

    pub fn len(&self) -> usize {
        self.pairs.distances.len()
    }

    pub fn lists(&self) -> impl Iterator<Item = Range<usize>> {
        lists_ending_at(&self.ends)
    }

    pub fn radii(&self, limits: Limits) -> Vec<f64> {
        self.lists().map(|list| limits.radius(&self.pairs.distances[list])).collect()
    }

    /// Keeps the best of each query's list and its list in `more`.
    pub fn merge(self, more: &Neighbors, more_payload: &Payload, limits: Limits) -> Result<Self> {
        if more.rows.is_empty() {
            return Ok(self);
        }
        let by_id = self.pairs.payload.id_order(more_payload)?;
        let (mut ends, mut picks, mut distances) = (Vec::new(), Vec::new(), Vec::new());
        for (mut old, mut new) in self.lists().zip(more.lists()) {
            for rank in 0..old.len() + new.len() {
                let old_is_nearer = || {
                    let order =
                        self.pairs.distances[old.start].total_cmp(&more.distances[new.start]);
                    order.then_with(|| by_id(old.start, more.rows[new.start] as usize)).is_le()
                };
                let (pick, distance) = if new.is_empty() || (!old.is_empty() && old_is_nearer()) {
                    old.start += 1;
                    ((0, old.start - 1), self.pairs.distances[old.start - 1])
                } else {
                    new.start += 1;
                    ((1, more.rows[new.start - 1] as usize), more.distances[new.start - 1])
                };
                if !limits.goes_on(rank, |at| distances[distances.len() - rank + at], distance) {
                    break;
                }
                picks.push(pick);
                distances.push(distance);
            }
            ends.push(picks.len());
        }
        Ok(Self {
            ends,
            pairs: Pairs::picked(distances, &picks, &[&self.pairs.payload, more_payload])?,
        })
    }
}
