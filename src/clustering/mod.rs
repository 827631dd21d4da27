//! Iterative clustering on resident rows: the input is read once, and then only models and sums
//! travel.
//!
//! ```text
//! layout   small groups are gathered whole; large ones are cut into fixed chunks over all lanes
//! driver   for large groups: model out, sums back, until every fit is done
//! emit     fits the small groups; streams the labelled rows, or the model
//! ```

mod applying;
mod checkpoint;
mod driver;
mod emit;
mod fitting;
mod flaws;
mod labelling;
mod layout;
mod run;
mod tables;

use pknn_kernels::Metric;
use pknn_udfs::{Side, metric_name};

pub(crate) use applying::Applying;
pub(crate) use checkpoint::CheckpointFile;
pub(crate) use emit::EmitFits;
pub(crate) use fitting::Fitting;
pub(crate) use labelling::{Labelling, Members, RowOutput};
pub(crate) use run::{Groups, LatestFits, Run, Tasks};
pub(crate) use tables::{Starts, StoredModel};

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<layout::Gather>(),
    decoder::<layout::Census>(),
    decoder::<layout::Deal>(),
    decoder::<layout::Arrange>(),
    decoder::<driver::Iterate>(),
    decoder::<emit::EmitFits>(),
    decoder::<applying::ApplyModel>(),
];

/// For `EXPLAIN`.
fn settings(side: &Side, metric: Metric) -> Vec<(&'static str, String)> {
    let lists = [("features", side.feature_names()), ("partition_by", side.group_names())];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(name, names)| (name, format!("[{}]", names.join(", "))));
    lists.chain([("metric", metric_name(metric).into())]).collect()
}
