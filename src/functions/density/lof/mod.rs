//! The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000).
//!
//! ```text
//! k-distances  search every location; k-distances follow the support rows
//! densities    finish the lrd of locations with neighbours elsewhere; those follow too
//! factors      finish their LOF, and stream the rows
//! ```
//!
//! Against a reference, the first two rounds run on it, and a second search finds the input's
//! neighbours with their k-distances and densities attached.

mod densities;
mod lists;
mod new_rows;
mod steps;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::Arguments;
use pknn_udfs::density::LofCall;

use self::new_rows::NewRows;
use self::steps::{FindDensities, FindKDistances, Lof};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::LOADING;
use crate::runtime::{StepLists, steps};
use crate::search::{CellSearch, Inputs, LastStep, SEARCHING};

pub(crate) const STEPS: StepLists =
    &[LOADING, SEARCHING, steps![FindKDistances, FindDensities, LastStep<Lof>, LastStep<NewRows>]];

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(LofCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for LofCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn takes_filters(&self) -> bool {
        self.space.recall == 1.0
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (mut inputs, output) = Inputs::plan_per_row(
            session,
            &self.space,
            &selection.columns,
            &selection.filters,
            None,
        )
        .await?;
        inputs.least_base_rows = Some(2);
        let has_reference = self.space.queries.is_some();
        let function = Lof { k: self.k, includes_ties: self.includes_ties, has_reference, output };
        match has_reference {
            true => Planned::rounds(CellSearch { function: NewRows(function), inputs }),
            false => Planned::rounds(CellSearch { function, inputs }),
        }
    }
}
