//! `vectorize` and `lda`: from documents to a vocabulary, and from that to sparse rows.
//!
//! ```text
//! count   each partition counts its documents' terms, and sends each count to the term's bucket
//! sum     each bucket is added up and pruned; the coordinator sorts what is left
//! weigh   documents become vectors, which are the result, or the rows of an iterative fit
//! ```

mod applying;
mod counting;
mod documents;
mod fitting;
mod labelling;
mod tables;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::Arguments;
use pknn_udfs::text::TextCall;

use super::clustering::FITTING;
use super::function::CheckedCall;
use crate::rows::LOADING;
use crate::runtime::{StepLists, steps};

pub(super) const STEPS: StepLists = &[
    LOADING,
    FITTING,
    steps![
        counting::CountTerms,
        counting::SumCounts,
        counting::CollectTerms,
        fitting::KeepCounts,
        labelling::LabelDocuments,
        tables::EmitTextModel,
    ],
];

pub(super) fn check(session: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(match arguments.given("model") {
        Some(_) => Arc::new(applying::check(session, arguments)?),
        None => Arc::new(TextCall::new(arguments)?),
    })
}
