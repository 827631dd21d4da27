//! What is known so far of a cell's locations. NaN stands for a value that is not.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::error::Result;
use pknn_kernels::density::{Neighborhood, density, outlier_factor, reachability, weighted_mean};

use super::lists::Lists;
use crate::runtime::{Partition, block};
use crate::search::CellId;
use crate::search::locations::cell_and_position;

pub(super) struct Densities {
    pub weights: ScalarBuffer<u32>,
    k_distances: Vec<f64>,
    pub least_reaches: Vec<f64>,
    pub lrds: Vec<f64>,
    lofs: Vec<f64>,
}

block!(Densities { weights, k_distances, least_reaches, lrds, lofs });

/// Values that other cells have sent to `home`, by their locations' keys.
pub(super) struct Foreign {
    pub home: CellId,
    pub values: HashMap<u64, f64>,
}

impl Densities {
    pub fn unknown(weights: ScalarBuffer<u32>) -> Self {
        let [k_distances, least_reaches, lrds, lofs] =
            [(); 4].map(|()| vec![f64::NAN; weights.len()]);
        Self { weights, k_distances, least_reaches, lrds, lofs }
    }

    pub fn note(&mut self, lists: &Lists, neighborhoods: Vec<Option<Neighborhood>>) {
        for (owner, near) in lists.owners().zip(neighborhoods) {
            if let Some(near) = near {
                (self.k_distances[owner], self.least_reaches[owner]) =
                    (near.k_distance, near.least_reach);
            }
        }
    }

    /// Sets the lrd of each owner whose neighbours' k-distances are known.
    pub fn find_lrds(
        &mut self,
        partition: &Partition,
        parts: &[Lists],
        foreign: &Foreign,
    ) -> Result<()> {
        let means =
            |lists| Ok(self.means(lists, &self.lrds, &self.least_reaches, foreign, reachability));
        for (owner, mean) in
            partition.compute_each(parts.iter().collect(), means)?.into_iter().flatten()
        {
            self.lrds[owner] = density(mean);
        }
        Ok(())
    }

    /// Sets the LOF of each owner whose neighbours' lrds are known. Returns the other lists.
    pub fn find_lofs(
        &mut self,
        partition: &Partition,
        parts: &[Lists],
        foreign: &Foreign,
    ) -> Result<Option<Lists>> {
        let means = |lists| Ok(self.means(lists, &self.lofs, &self.lrds, foreign, |_, lrd| lrd));
        for (owner, mean) in
            partition.compute_each(parts.iter().collect(), means)?.into_iter().flatten()
        {
            self.lofs[owner] = outlier_factor(mean, self.lrds[owner]);
        }
        let rest = Lists::select(parts, |owner| self.is_pending(&self.lofs, owner));
        Ok((!rest.is_empty()).then_some(rest))
    }

    /// A lone row has no k-distance, and gets no other value.
    fn is_pending(&self, results: &[f64], owner: usize) -> bool {
        results[owner].is_nan() && !self.k_distances[owner].is_nan()
    }

    /// For each owner that `results` lacks, the mean over its neighbours of `term(distance, value)`.
    fn means(
        &self,
        lists: &Lists,
        results: &[f64],
        values: &[f64],
        foreign: &Foreign,
        term: impl Fn(f64, f64) -> f64,
    ) -> Vec<(usize, f64)> {
        let value = |key: u64| match cell_and_position(key) {
            (cell, position) if cell == foreign.home => values[position],
            _ => foreign.values.get(&key).copied().unwrap_or(f64::NAN),
        };
        let (mut terms, mut weights) = (Vec::new(), Vec::new());
        let mean = |(owner, list): (usize, std::ops::Range<usize>)| {
            let pairs = lists.distances[list.clone()].iter().zip(&lists.keys[list.clone()]);
            terms.clear();
            terms.extend(pairs.map(|(&distance, &key)| term(distance, value(key))));
            let copies = self.weights[owner] - 1;
            if copies == 0 {
                return (owner, weighted_mean(&terms, &lists.weights[list]));
            }
            terms.push(term(0.0, values[owner]));
            weights.clear();
            weights.extend(lists.weights[list].iter().chain([&copies]));
            (owner, weighted_mean(&terms, &weights))
        };
        lists.iter().filter(|&(owner, _)| self.is_pending(results, owner)).map(mean).collect()
    }

    pub fn into_results(self) -> [ArrayRef; 3] {
        [self.k_distances, self.lrds, self.lofs].map(null_where_unknown)
    }
}

pub(super) fn null_where_unknown(values: Vec<f64>) -> ArrayRef {
    let known =
        NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |at| !values[at].is_nan()));
    Arc::new(Float64Array::new(values.into(), Some(known).filter(|known| known.null_count() > 0)))
}
