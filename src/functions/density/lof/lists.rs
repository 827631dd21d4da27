//! The neighbourhoods of the locations whose factors are not known yet.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;
use pknn_kernels::density::Neighborhood;

use crate::runtime::block;
use crate::search::locations::{keys, weights};
use crate::search::{Found, queries_of};

/// About what a neighbour's payload takes.
pub(super) const PAYLOAD_BYTES: usize = 32;

pub(super) struct Lists {
    /// The position of each list's location.
    owners: ScalarBuffer<u32>,
    lengths: ScalarBuffer<u32>,
    /// How much of each list is the neighbourhood.
    used: ScalarBuffer<u32>,
    pub keys: ScalarBuffer<u64>,
    pub weights: ScalarBuffer<u32>,
    pub distances: ScalarBuffer<f64>,
}

block!(Lists { owners, lengths, used, keys, weights, distances });

impl Lists {
    /// Also returns each list's neighbourhood. `own_weights` are those of the slice's cell.
    pub fn new(
        slice: &[Range<usize>],
        found: Found,
        own_weights: &[u32],
        k: usize,
        includes_ties: bool,
    ) -> (Self, Vec<Option<Neighborhood>>) {
        let (distances, weights) = (&found.pairs.distances, weights(&found.pairs.payload));
        let neighborhoods: Vec<_> = queries_of(slice)
            .zip(found.lists())
            .map(|(owner, list)| {
                Neighborhood::new(
                    &distances[list.clone()],
                    &weights[list],
                    own_weights[owner] - 1,
                    k,
                    includes_ties,
                )
            })
            .collect();
        let lists = Self {
            owners: queries_of(slice).map(|owner| owner as u32).collect(),
            lengths: found.lists().map(|list| list.len() as u32).collect(),
            used: neighborhoods.iter().map(|near| near.map_or(0, |near| near.len as u32)).collect(),
            keys: keys(&found.pairs.payload).clone(),
            weights: weights.clone(),
            distances: distances.clone(),
        };
        (lists, neighborhoods)
    }

    pub fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.keys)
            + size_of_val(&*self.weights)
            + size_of_val(&*self.distances)
            + 3 * size_of_val(&*self.owners)
    }

    pub fn owners(&self) -> impl Iterator<Item = usize> {
        self.owners.iter().map(|&owner| owner as usize)
    }

    /// Each owner, with the positions of its neighbours.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let lists = self.lengths.iter().zip(&self.used).scan(0, |next, (&length, &used)| {
            let start = std::mem::replace(next, *next + length as usize);
            Some(start..start + used as usize)
        });
        self.owners().zip(lists)
    }

    /// The lists, of all `parts`, whose owners are `wanted`.
    pub fn select(parts: &[Self], wanted: impl Fn(usize) -> bool) -> Self {
        let (mut owners, mut lengths) = (Vec::new(), Vec::new());
        let (mut keys, mut weights, mut distances) = (Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            for (owner, list) in part.iter().filter(|&(owner, _)| wanted(owner)) {
                owners.push(owner as u32);
                lengths.push(list.len() as u32);
                keys.extend_from_slice(&part.keys[list.clone()]);
                weights.extend_from_slice(&part.weights[list.clone()]);
                distances.extend_from_slice(&part.distances[list]);
            }
        }
        let lengths = ScalarBuffer::from(lengths);
        Self {
            owners: owners.into(),
            used: lengths.clone(),
            lengths,
            keys: keys.into(),
            weights: weights.into(),
            distances: distances.into(),
        }
    }
}
