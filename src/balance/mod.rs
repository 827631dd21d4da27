//! `balance`, `balance_fit` and `balance_report`.
//!
//! ```text
//! scan       lanes keep the rows in chunks, and the head lists the chunks' first and last keys
//! classes    with `block_by`: the values of columns that have few
//! quantiles  if no edges are given
//! sort       unless the chunks already follow one another in order
//! deal       lanes make their chunks' histograms; the head takes them in order, a wave at a time,
//!            and sends back each block's part. With `block_by`, it first goes through them all for the largest
//! emit       the rows with their parts, or the counts
//! ```

mod axes;
mod classes;
mod deal;
mod emit;
mod job;
mod known;
mod order;
mod report;
mod scan;
mod tables;
mod waves;

pub(crate) use job::Balancing;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<scan::ScanChunks>(),
    decoder::<axes::NarrowQuantiles>(),
    decoder::<classes::ListValues>(),
    decoder::<order::RouteByKey>(),
    decoder::<order::SortByKey>(),
    decoder::<deal::CountBlocks>(),
    decoder::<waves::ExchangeDeals>(),
    decoder::<emit::EmitParts>(),
    decoder::<tables::EmitCounts>(),
    decoder::<report::CountParts>(),
    decoder::<report::EmitReport>(),
];
