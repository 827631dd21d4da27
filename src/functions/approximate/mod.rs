//! `lsh_knn` and `lsh_join`: neighbours from among the rows of a few hash buckets.
//!
//! ```text
//! draw, survey  a sample of the queries gets true neighbours, and the coordinator tunes a scheme on them
//! route         each row goes to the *shards* of its buckets, and each query to those that it probes
//! search        each shard answers its queries, and sends the lists to the partitions that asked
//! merge         those drop what two shards found, and stream the result
//! ```

mod join;
mod merge;
mod parcels;
mod route;

mod search;

use super::neighbors::Join;
use crate::rows::LOADING;
use crate::runtime::{StepLists, steps};
use crate::search::{LastStep, SEARCHING};

pub(super) use join::check;

pub(super) const STEPS: StepLists = &[
    LOADING,
    SEARCHING,
    steps![LastStep<Join>, route::RouteByHash, search::SearchBuckets, merge::MergeLists,],
];
