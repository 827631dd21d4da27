//! `lsh_knn` and `lsh_join`: neighbours from among the rows of a few hash buckets.
//!
//! ```text
//! draw, survey  a sample of the queries gets true neighbours, and the head tunes a scheme on them
//! route         each row goes to the *shards* of its buckets, and each query to those that it probes
//! search        each shard answers its queries, and sends the lists to the lanes that asked
//! merge         those drop what two shards found, and stream the result
//! ```

mod join;
mod merge;
mod parcels;
mod route;
mod sampling;
mod search;

pub(crate) use join::HashedJoin;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<sampling::DrawQueries>(),
    decoder::<sampling::SurveyBase>(),
    decoder::<route::RouteByHash>(),
    decoder::<search::SearchBuckets>(),
    decoder::<merge::MergeLists>(),
];
