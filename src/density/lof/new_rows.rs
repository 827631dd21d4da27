//! Scores rows against a reference whose locations carry their least reaches and densities.

use std::ops::Range;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::density::{Neighborhood, density, outlier_factor, reachability, weighted_mean};
use serde::{Deserialize, Serialize};

use super::densities::null_where_unknown;
use crate::density::locations::{LABELS, weights};
use crate::input::Leftovers;
use crate::lanes::{Lane, Step};
use crate::per_row::PerRow;
use crate::search::{Found, Limits, Search, queries_of};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ScoreNewRows {
    pub search: Search,
    k: usize,
    output: PerRow,
    leftovers: Leftovers,
}

impl ScoreNewRows {
    /// `among_reference` is the search that found the densities.
    pub fn new(among_reference: &Search, k: usize, output: PerRow, leftovers: Leftovers) -> Self {
        let search = Search {
            // One more than k shows whether the group has more than k rows.
            limits: Limits { k: Some(k + 1), passes_zero: false, ..among_reference.limits },
            is_self_join: false,
            neighbor_labels: LABELS + 2,
            remembers_support: false,
            ..among_reference.clone()
        };
        Self { search, k, output, leftovers }
    }

    /// The k-distance, lrd and LOF.
    fn score(&self, found: &Found, list: Range<usize>) -> Option<[f64; 3]> {
        let labels = &found.pairs.labels;
        let (distances, weights) =
            (&found.pairs.distances[list.clone()], &weights(labels)[list.clone()]);
        let [reaches, lrds] = [LABELS, LABELS + 1]
            .map(|label| &labels.0[label].as_primitive::<Float64Type>().values()[list.clone()]);
        // In a small group, k is what it was among the reference's own rows.
        let others = weights.iter().map(|&weight| weight as usize).sum::<usize>().saturating_sub(1);
        let Neighborhood { len, k_distance, .. } = Neighborhood::new(
            distances,
            weights,
            0,
            self.k.min(others).max(1),
            self.search.limits.includes_ties,
        )?;
        let terms: Vec<_> = (0..len).map(|at| reachability(distances[at], reaches[at])).collect();
        let lrd = density(weighted_mean(&terms, weights));
        Some([k_distance, lrd, outlier_factor(weighted_mean(&lrds[..len], weights), lrd)])
    }
}

impl Step for ScoreNewRows {
    const NAME: &str = "ScoreNewRowsExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let (search, schema) = (&self.search, lane.result_schema());
        for home in
            search.directory.cells_of(lane.id).filter(|&home| search.has_queries(lane, home))
        {
            let cell = search.take_cell(lane, home)?;
            search.for_each_run(lane, home, &cell, |sources, queries, runs| {
                let batch = |slice: &[Range<usize>], found: Found| {
                    let scores: Vec<_> = found
                        .lists()
                        .map(|list| self.score(&found, list).unwrap_or([f64::NAN; 3]))
                        .collect();
                    let added = [0, 1, 2].map(|column| {
                        null_where_unknown(scores.iter().map(|row| row[column]).collect())
                    });
                    let rows =
                        UInt32Array::from_iter_values(queries_of(slice).map(|row| row as u32));
                    self.output.batch(&schema, &queries.labels.take(&rows)?, Some(&added))
                };
                sources.search_runs(queries, runs, batch, |batches| lane.emit(batches))
            })?;
        }
        self.output.emit_leftovers(lane, &self.leftovers)
    }
}
