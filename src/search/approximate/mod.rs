//! The search behind `recall`: rows meet only in the overlapping cells of their nearest centres.
//!
//! ```text
//! draw, survey   a sample of the queries gets true neighbours
//! centres        k-means on a sample; the coordinator then chooses how many labels a row gets
//! send copies    each row goes to the *shards* that hold its labels
//! search shards  each finds the nearest rows that share a label there, and sends them back as *edges*
//! merge edges    each query's edges become its list
//! ```
//!
//! Rows stay in their pivot cells all the while, so a function reads these lists as it would exact ones.

mod centers;
mod copies;
mod sampling;
mod shards;

use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::Metric;
use pknn_kernels::approximate::overlap::{Sizes, tune};
use pknn_kernels::approximate::{Recall, Seeking};
use pknn_udfs::Space;

use super::cells::Machine;
use super::lists::MergeEdges;
use super::sharding::{Overlap, Sharding};
use super::{Limits, Search};
use crate::rows::{Loaded, Totals};
use crate::runtime::{Coordinator, Counter, Step, Workspace};

pub(super) use centers::{DrawCenters, MoveCenters};
pub(super) use copies::SendCopies;
pub(crate) use sampling::{DrawQueries, Sampling, SurveyBase, Surveyed};
pub(super) use shards::SearchShards;

const SAMPLE_RECALL: Counter = Counter("sample_recall");
const CENTERS: Counter = Counter("centers");
const LABELS_PER_ROW: Counter = Counter("labels_per_row");
/// Twice the queries with half the neighbours each take the same time, and tell the recall better.
const SAMPLED_QUERIES: usize = 512;
const SAMPLED_NEIGHBORS: usize = 4;
/// The fullest shard is about this many times the mean.
const IMBALANCE: f64 = 1.3;
const MOST_SHARDS: usize = 16_384;

/// Tells the user how much of a sample's pairs was found.
pub(crate) fn report_recall(coordinator: &Coordinator, function: &str, recall: Recall, goal: f64) {
    let pairs = [recall.found, recall.sought].map(|pairs| pairs.round() as usize);
    coordinator.count_ratio(SurveyBase::NAME, SAMPLE_RECALL, pairs);
    match recall.ratio() {
        reached if reached < goal => {
            log::warn!(target: "pknn", "{function}: the recall on a sample is {reached:.3}, below {goal}. Allow more tables, probes or width.")
        }
        reached => log::info!(target: "pknn", "{function}: the recall on a sample is {reached:.3}"),
    }
}

impl Overlap {
    /// Gives none where the exact search is to run.
    pub(super) async fn tune(
        coordinator: &Coordinator,
        space: &Space,
        (base, queries): (&Loaded, Option<&Loaded>),
        limits: Limits,
    ) -> Result<Option<Self>> {
        let (&Space { metric, recall, seed, .. }, function) = (space, &space.base.layout.function);
        let sizes = Sizes {
            base_rows: base.totals.rows,
            query_rows: queries.map(|queries| queries.totals.rows),
            dims: base.dims.unwrap_or(1),
        };
        if recall == 1.0
            || !matches!(metric, Metric::Euclidean | Metric::Cosine)
            || !sizes.may_pay()
        {
            return Ok(None);
        }
        let seeking = Seeking {
            metric,
            k: limits.k,
            max_distance: limits.max_distance,
            is_self_join: queries.is_none(),
            most_kept: SAMPLED_NEIGHBORS,
        };
        let sampling =
            Sampling { seeking, seed, queries: SAMPLED_QUERIES, skips_small_groups: true };
        let Surveyed { trials, queries, sample, large_groups } =
            sampling.survey(coordinator, (base, queries)).await?;
        if queries.is_empty() || sample.is_empty() {
            return Ok(None);
        }
        let draw = DrawCenters::new(base, sizes.centers(), (metric, seed), large_groups.clone());
        let Some(centers) = draw.train(coordinator, function, sizes).await? else {
            return Ok(None);
        };
        let trained = centers.clone();
        let tuned =
            coordinator.compute(move || tune(&trained, trials, [&queries, &sample], sizes, recall));
        let Some((copies, reached)) = tuned.await? else { return Ok(None) };
        report_recall(coordinator, function, reached, recall);
        coordinator.count(MoveCenters::NAME, CENTERS, centers.points().len() as u64);
        coordinator.count(MoveCenters::NAME, LABELS_PER_ROW, copies as u64);
        Ok(Some(Self { centers, copies, large_groups }))
    }
}

impl Sharding {
    pub(super) fn new(
        coordinator: &Coordinator,
        overlap: Overlap,
        base: Totals,
        workspace: Workspace,
        core_size: Option<usize>,
    ) -> Self {
        let (executors, partitions) = (coordinator.executors(), coordinator.partitions());
        // One shard takes no copy of any row, and threads share its work as well as they share many.
        let (count, piece_bytes) = if (Machine { executors, partitions, workspace })
            .holds_whole(base)
        {
            (1, usize::MAX)
        } else {
            let (bytes, piece_bytes) =
                ((base.bytes * overlap.copies as u64) as f64, workspace.cell_bytes() / 2 * 3);
            let count = ((bytes * IMBALANCE / piece_bytes as f64).ceil() as usize).min(MOST_SHARDS);
            (count.max(1).next_multiple_of(partitions), piece_bytes)
        };
        Self { overlap, shards: coordinator.buckets(count), piece_bytes, core_size }
    }

    /// Leaves every cell the lists of its queries.
    pub(super) async fn exchange(
        self: &Arc<Self>,
        coordinator: &Coordinator,
        search: &Search,
    ) -> Result<()> {
        coordinator.run(SendCopies { search: search.clone(), sharding: self.clone() }).await?;
        let Self { shards, piece_bytes, core_size, .. } = **self;
        coordinator
            .run(SearchShards { search: search.clone(), shards, piece_bytes, core_size })
            .await?;
        coordinator.run(MergeEdges(search.clone())).await.map(drop)
    }
}
