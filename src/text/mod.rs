//! `vectorize` and `lda`: from documents to a vocabulary, and from that to sparse rows.
//!
//! ```text
//! count   each lane counts its documents' terms, and sends each count to the term's bucket
//! sum     each bucket is added up and pruned; the head sorts what is left
//! weigh   documents become vectors, which are the result, or the rows of an iterative fit
//! ```

mod applying;
mod counting;
mod documents;
mod fitting;
mod labelling;
mod tables;

pub(crate) use applying::{ApplyingText, mark_vocabulary};
pub(crate) use fitting::FittingText;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<counting::CountTerms>(),
    decoder::<counting::SumCounts>(),
    decoder::<counting::CollectTerms>(),
    decoder::<fitting::KeepCounts>(),
    decoder::<labelling::LabelDocuments>(),
    decoder::<tables::EmitTextModel>(),
];
