//! `balance`, `balance_fit` and `balance_report`.
//!
//! ```text
//! scan       partitions keep the rows in chunks, and the coordinator lists the chunks' first and last keys
//! classes    with `block_by`: the values of columns that have few
//! quantiles  if no edges are given
//! sort       unless the chunks already follow one another in order
//! deal       partitions make their chunks' histograms; the coordinator takes them in order, a wave at a time,
//!            and sends back each block's part. With `block_by`, it first goes through them all for the largest
//! emit       the rows with their parts, or the counts
//! ```

mod axes;
mod balancing;
mod classes;
mod deal;
mod emit;
mod known;
mod order;
mod report;
mod scan;
mod tables;
mod waves;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::Arguments;
use pknn_udfs::balance::BalanceCall;

use super::function::CheckedCall;
use crate::runtime::{StepLists, steps};

pub(super) const STEPS: StepLists = &[steps![
    scan::ScanChunks,
    axes::NarrowQuantiles,
    classes::ListValues,
    order::RouteByKey,
    order::SortByKey,
    deal::CountBlocks,
    waves::ExchangeDeals,
    emit::EmitParts,
    tables::EmitCounts,
    report::CountParts,
    report::EmitReport,
]];

pub(super) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(BalanceCall::new(arguments)?))
}
