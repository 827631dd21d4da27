//! Scores rows against a reference whose locations carry their least reaches and densities.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use async_trait::async_trait;
use datafusion::error::Result;
use pknn_kernels::density::{Neighborhood, density, outlier_factor, reachability, weighted_mean};
use serde::{Deserialize, Serialize};

use super::densities::null_where_unknown;
use super::steps::Lof;
use crate::rows::{Loaded, Unmatched};
use crate::runtime::{Coordinator, Outline, Partition, Step};
use crate::search::locations::{PAYLOAD_COLUMNS, weights};
use crate::search::{CellId, Found, Limits, NeighborhoodFunction, Neighbors, RouteQueries, Search};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct NewRows(pub Lof);

#[async_trait]
impl NeighborhoodFunction for NewRows {
    const LAST_STEP: &str = "ScoreNewRowsExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        let mut outline = self.0.outline(rows);
        outline.steps.push(RouteQueries::NAME);
        outline
    }

    fn neighbors(&self) -> Neighbors {
        self.0.neighbors()
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        self.0.limits(rows)
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        queries: Option<&Loaded>,
    ) -> Result<Search> {
        let among_reference = self.0.rounds(coordinator, search, None).await?;
        let limits = among_reference.limits;
        let search = Search {
            // One more than k shows whether the group has more than k rows.
            limits: Limits { k: limits.k.map(|k| k + 1), passes_zero: false, ..limits },
            is_self_join: false,
            neighbor_columns: PAYLOAD_COLUMNS + 2,
            remembers_support: false,
            ..among_reference
        };
        search.exchange(coordinator, queries).await?;
        Ok(search)
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        search.emit_per_query(partition, home, &self.0.output, |found| {
            let scores = found.lists().map(|list| score(search.limits, found, list));
            let scores = Vec::from_iter(scores.map(|row| row.unwrap_or([f64::NAN; 3])));
            Ok((0..3)
                .map(|at| null_where_unknown(scores.iter().map(|row| row[at]).collect()))
                .collect())
        })
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.0.emit_unmatched(partition, unmatched)
    }
}

/// The k-distance, lrd and LOF.
fn score(limits: Limits, found: &Found, list: Range<usize>) -> Option<[f64; 3]> {
    let payload = &found.pairs.payload;
    let (distances, weights) =
        (&found.pairs.distances[list.clone()], &weights(payload)[list.clone()]);
    let [reaches, lrds] = [PAYLOAD_COLUMNS, PAYLOAD_COLUMNS + 1]
        .map(|at| &payload.0[at].as_primitive::<Float64Type>().values()[list.clone()]);
    // In a small group, k is what it was among the reference's own rows.
    let others = weights.iter().map(|&weight| weight as usize).sum::<usize>().saturating_sub(1);
    let Neighborhood { len, k_distance, .. } = Neighborhood::new(
        distances,
        weights,
        0,
        (limits.k? - 1).min(others).max(1),
        limits.includes_ties,
    )?;
    let terms: Vec<_> = (0..len).map(|at| reachability(distances[at], reaches[at])).collect();
    let lrd = density(weighted_mean(&terms, weights));
    Some([k_distance, lrd, outlier_factor(weighted_mean(&lrds[..len], weights), lrd)])
}
