//! Iterative clustering on resident rows: the input is read once, and then only models and sums
//! travel.
//!
//! ```text
//! layout   small groups are gathered whole; large ones are cut into fixed chunks over all partitions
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

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::Arguments;
use pknn_udfs::clustering::{ApplyCall, FitCall};

use super::function::CheckedCall;
use crate::rows::LOADING;
use crate::runtime::{StepKind, StepLists, steps};

pub(crate) use checkpoint::began_in_version_1;
pub(crate) use driver::PASSES;
pub(crate) use emit::EmitFits;
pub(crate) use labelling::{Labelling, Members, RowOutput};
pub(crate) use run::{Groups, LatestFits, Run, Tasks};
pub(crate) use tables::{Starts, StoredModel};

pub(super) const STEPS: StepLists = &[LOADING, FITTING, steps![applying::ApplyModel]];
pub(super) const FITTING: &[StepKind] = steps![
    layout::Gather,
    layout::Census,
    layout::Deal,
    layout::Arrange,
    driver::Iterate,
    EmitFits
];

pub(super) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(match arguments.given("model") {
        Some(_) => Arc::new(ApplyCall::new(arguments)?),
        None => Arc::new(FitCall::new(arguments)?),
    })
}
