//! Runs the neighbour joins that people write in plain SQL as `pknn_join`.
//!
//! ```text
//! nearest_by  tokens     NEAREST k BY becomes a LATERAL subquery
//! lateral     analyzer   that becomes a join under row_number() <= k
//! rule        optimiser  such a join, or one within a distance, becomes a NearestJoin, a table
//! exposing    optimiser  the distance that a query selects is read from that table
//! fallback    operator   if the call fails before its first row, the plain plan runs
//! row_number  operator   the window above it needs no state for each left row
//! ```
//!
//! A window stays above its join, and still ranks the pairs. The join only leaves out those that have k
//! better ones for the same left row, so repeated ids and any partitioning give what they did.

mod exposing;
mod fallback;
mod finite;
mod lateral;
mod list_literals;
mod measure;
mod nearest_by;
mod nearest_join;
mod null_safe;
mod row_number;
mod rule;
mod trees;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};

pub(super) use lateral::RankLaterals;
pub(super) use list_literals::with_calls_for_lists;
pub(super) use nearest_by::as_laterals;
pub(super) use row_number::NumberPairs;
pub(super) use rule::RewriteJoins;

extensions_options! {
    /// What `SET pknn..` changes.
    pub(super) struct Settings {
        /// Whether joins by a distance in plain SQL run as pknn_join.
        pub rewrite_joins: bool, default = true
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &str = "pknn";
}

fn is_enabled(options: &ConfigOptions) -> bool {
    options.extensions.get::<Settings>().is_some_and(|it| it.rewrite_joins)
}
