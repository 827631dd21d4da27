//! What the four functions ask of a search, and the rounds that then make their tree.

use datafusion::error::Result;
use pknn_udfs::hierarchy::{Condensing, HierarchyCall, Reading};
use serde::{Deserialize, Serialize};

use super::across::{AnswerSeekers, SendSeekers};
use super::crossings::{ReadCrossings, WeighCrossings};
use super::grow::GrowForests;
use super::join::join_fragments;
use super::links::Link;
use super::ranks::{self, rank_rows};
use crate::runtime::{Coordinator, Holding, Outline, StepKind, steps};
use crate::search::locations::Representative;
use crate::search::{Limits, Neighbors, Search};

pub(super) const ROUNDS: &[StepKind] =
    steps![GrowForests, WeighCrossings, ReadCrossings, SendSeekers, AnswerSeekers];

/// About what a neighbour's payload takes.
const PAYLOAD_BYTES: usize = 32;
/// With more features than this a search costs so much that longer lists pay.
const MOST_CHEAP_FEATURES: usize = 16;
/// How many neighbours a location's list has at least, and how many of them become known edges at most.
const CHEAP_LISTS: [usize; 2] = [3, 2];
const COSTLY_LISTS: [usize; 2] = [16, 32];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tree {
    pub function: String,
    pub min_samples: usize,
    /// Whether edges of equal weight compare by their ids. Clusters are the same either way.
    pub settles_ties: bool,
    pub has_reference: bool,
    least_k: usize,
    pub most_listed: usize,
}

impl Tree {
    pub fn new(call: &HierarchyCall) -> Self {
        let (space, is_approximate) = (&call.space, call.space.recall < 1.0);
        let is_cheap = !is_approximate
            && space.base.dims().is_some_and(|dims| dims <= MOST_CHEAP_FEATURES)
            && space.metric.is_geometric()
            && !space.base.layout.features.is_sparse();
        let [least_k, most_listed] = if is_cheap { CHEAP_LISTS } else { COSTLY_LISTS };

        Self {
            function: space.base.layout.function.clone(),
            min_samples: call.min_samples,
            settles_ties: is_approximate || matches!(call.reading, Reading::Edges | Reading::Order),
            has_reference: space.queries.is_some(),
            least_k,
            most_listed,
        }
    }

    /// `later` are the function's own rounds.
    pub fn outline(
        &self,
        name: &'static str,
        later: &[&'static str],
        rows: Option<usize>,
    ) -> Outline {
        let own = ranks::ROUNDS.iter().filter(|_| self.settles_ties).chain(ROUNDS);
        let steps = own.map(|step| step.name).chain(later.iter().copied()).collect();
        let settings = vec![("min_samples", self.min_samples.to_string())];
        Outline { name, settings, steps, rows, ..Outline::default() }
    }

    /// As [`outline`](Self::outline), for a function that condenses the tree.
    pub fn condensed_outline(
        &self,
        name: &'static str,
        condensing: Condensing,
        later: &[&'static str],
        rows: Option<usize>,
    ) -> Outline {
        let mut outline = self.outline(name, later, rows);
        outline.settings.insert(0, ("min_cluster_size", condensing.min_cluster_size.to_string()));
        outline
    }

    pub fn neighbors(&self) -> Neighbors {
        let needs_ids = self.settles_ties || self.has_reference;
        let representative =
            if needs_ids { Representative::CountAndId } else { Representative::Count };
        Neighbors::Locations(representative, Some(PAYLOAD_BYTES))
    }

    pub fn limits(&self, rows: usize) -> Option<Limits> {
        let k = (self.min_samples - 1).max(self.least_k).min(rows - 1).max(1);
        Some(Limits { passes_zero: true, ..Limits::within(Some(k), f64::INFINITY) })
    }

    /// Leaves each cell the edges inside its fragments, and returns the rest of the tree.
    pub async fn build(
        &self,
        coordinator: &Coordinator,
        search: &Search,
        holding: &Holding,
    ) -> Result<Vec<Link>> {
        if self.settles_ties {
            rank_rows(coordinator, search).await?;
        }
        let grown =
            coordinator.run(GrowForests { search: search.clone(), tree: self.clone() }).await?;
        join_fragments(coordinator, (search, self), grown.into_iter().flatten().collect(), holding)
            .await
    }
}
