//! `balance`, `balance_fit` and `balance_report`.
//!
//! ```text
//! scan       lanes keep the rows in chunks, and the head lists the chunks' first and last keys
//! quantiles  if no edges are given
//! sort       unless the chunks already follow one another in order
//! deal       lanes make their chunks' histograms; the head takes them in order, a wave at a time,
//!            and sends back each block's part
//! emit       the rows with their parts, or the counts
//! ```

mod axes;
mod deal;
mod emit;
mod job;
mod order;
mod report;
mod scan;
mod tables;

pub(crate) use job::Balancing;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<scan::ScanChunks>(),
    decoder::<axes::NarrowQuantiles>(),
    decoder::<order::RouteByKey>(),
    decoder::<order::SortByKey>(),
    decoder::<deal::CountBlocks>(),
    decoder::<deal::ExchangeDeals>(),
    decoder::<emit::EmitParts>(),
    decoder::<tables::EmitCounts>(),
    decoder::<report::CountParts>(),
    decoder::<report::EmitReport>(),
];
