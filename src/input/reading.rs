//! How lanes are to read one input.

use datafusion::common::{Result, exec_err};
use pknn_kernels::Metric;
use pknn_udfs::RowLayout;
use serde::{Deserialize, Serialize};

use super::Labels;
use super::labels::describe_row;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The rows that can be neighbours; the only input of most functions.
    Base,
    Queries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub role: Role,
    pub layout: RowLayout,
    pub feature_names: Vec<String>,
    pub metric: Metric,
    pub standardizes: bool,
    /// Whether features are kept as float32.
    pub is_narrow: bool,
    pub keeps_unmatched: bool,
    pub seed: u64,
}

impl Reading {
    pub(super) fn feature_name(&self, axis: usize) -> &str {
        // A vector has one name for all its axes.
        self.feature_names.get(axis).unwrap_or(&self.feature_names[0])
    }

    /// Fails for one feature of one row.
    pub(super) fn refuse<T>(
        &self,
        labels: &Labels,
        row: usize,
        axis: usize,
        value: &str,
        why: &str,
    ) -> Result<T> {
        let (function, name) = (&self.layout.function, self.feature_name(axis));
        exec_err!(
            "{function}: '{name}' is {value} in {}, but {why}.",
            describe_row(labels, row, &self.layout)?
        )
    }
}
