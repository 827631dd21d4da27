//! What steps count, under the names that `EXPLAIN ANALYZE` shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Counter {
    Rows,
    UnusableRows,
    UnmatchedRows,
    Cells,
    EarlyRows,
    BoundsSent,
    SupportRows,
    DistancesComputed,
    Messages,
    Candidates,
    StoredRows,
    FullestLaneRows,
    /// These two are shown as one ratio.
    SampleFound,
    SamplePairs,
    Terms,
    Passes,
    ShuffledBytes,
    BytesSpilled,
    FullestWorkerRows,
}

pub(super) type Counts = BTreeMap<Counter, u64>;

impl Counter {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::UnusableRows => "unusable_rows",
            Self::UnmatchedRows => "unmatched_rows",
            Self::Cells => "cells",
            Self::EarlyRows => "early_rows",
            Self::BoundsSent => "bounds_sent",
            Self::SupportRows => "support_rows",
            Self::DistancesComputed => "distances_computed",
            Self::Messages => "messages",
            Self::Candidates => "candidates",
            Self::StoredRows => "stored_rows",
            Self::FullestLaneRows => "fullest_lane_rows",
            Self::SampleFound | Self::SamplePairs => "sample_recall",
            Self::Terms => "terms",
            Self::Passes => "passes",
            Self::ShuffledBytes => "bytes_shuffled",
            Self::FullestWorkerRows => "fullest_worker_rows",
            Self::BytesSpilled => "bytes_spilled",
        }
    }
}
