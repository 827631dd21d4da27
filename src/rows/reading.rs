//! How partitions are to read one input.

use datafusion::common::{Result, exec_err};
use pknn_kernels::{MAX_MAGNITUDE, Metric, ZScores};
use pknn_udfs::{Features, RowLayout, Side};
use serde::{Deserialize, Serialize};

use super::Payload;
use super::payload::describe_row;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The rows that can be neighbours; the only input of most functions.
    Base,
    Queries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub role: Role,
    pub is_only_input: bool,
    pub layout: RowLayout,
    pub feature_names: Vec<String>,
    pub metric: Metric,
    /// Whether a place is embedded as no more than its unit vector, as clustering takes it.
    pub has_unit_vectors: bool,
    /// For each feature, by how much of itself rounding may have moved a value.
    pub roundings: Vec<f64>,
    pub standardizes: bool,
    /// Whether features are kept as float32.
    pub is_narrow: bool,
    /// Whether the payload ends in a column that says which rows to keep, once they are numbered.
    pub is_filtered: bool,
    pub keeps_unmatched: bool,
    /// Whether [`unusable`](super::unusable) rows are kept apart from the other unmatched ones.
    pub keeps_unusable: bool,
    pub is_quiet: bool,
    pub keeps_scalings: bool,
    pub seed: u64,
    /// How many times its own size a value of the payload may come to take.
    pub copies: usize,
    /// How many of the first kept columns become one.
    pub packed: usize,
}

impl Reading {
    /// As it is read, kept, joined with others and emitted.
    pub const LEAST_COPIES: usize = 4;

    /// The base's features, as they are.
    pub fn plain(side: &Side, layout: RowLayout) -> Self {
        Self {
            role: Role::Base,
            is_only_input: true,
            layout,
            feature_names: side.feature_names().into_iter().map(String::from).collect(),
            metric: Metric::Euclidean,
            has_unit_vectors: false,
            roundings: side.layout.features.roundings(side.fields()),
            standardizes: false,
            is_narrow: false,
            is_filtered: false,
            keeps_unmatched: false,
            keeps_unusable: false,
            is_quiet: false,
            keeps_scalings: false,
            seed: 0,
            copies: Self::LEAST_COPIES,
            packed: 0,
        }
    }

    /// Whether the rows' coordinates wait for all the rows to be read.
    pub fn is_rescaled(&self) -> bool {
        self.standardizes || self.layout.fills_or_encodes()
    }

    /// Fills a row's holes, and turns its features into z-scores. False if a feature has no mean.
    pub fn rescale(
        &self,
        scaling: &ZScores,
        payload: &Payload,
        row: usize,
        point: &mut [f64],
    ) -> Result<bool> {
        if scaling.means.iter().any(|mean| mean.is_nan()) {
            return Ok(false);
        }
        scaling.fill(point);
        scaling.apply_rounded(point, &self.roundings);
        let Some(axis) = point.iter().position(|score| score.abs() > MAX_MAGNITUDE) else {
            return Ok(true);
        };
        let why = format!("distances overflow beyond a z-score of {MAX_MAGNITUDE:e}");
        self.refuse(payload, row, axis, "far outside the base", &why)
    }

    pub fn warn_of_unusable(&self, rows: u64) {
        let cause = match self.layout.features {
            Features::Text(_) => "no text, or no term of the vocabulary",
            Features::Point(..) => "a NULL, empty or infinite geometry",
            _ if self.metric == Metric::Cosine => {
                "a NULL, NaN or infinite feature, or a zero vector"
            }
            _ if self.layout.fills => {
                "an infinite feature, no vector, or a feature that has no value to take a mean of"
            }
            _ => "a NULL, NaN or infinite feature",
        };
        if rows > 0 && !self.is_quiet {
            let RowLayout { function, table, .. } = &self.layout;
            let place = if self.is_only_input { String::new() } else { format!(" in {table}") };
            log::warn!(target: "pknn", "{function}: unusable rows{place}, with {cause}: {rows}");
        }
    }

    pub(super) fn feature_name(&self, axis: usize) -> &str {
        // A vector has one name for all its axes.
        self.feature_names.get(axis).unwrap_or(&self.feature_names[0])
    }

    /// Fails for one feature of one row.
    pub(super) fn refuse<T>(
        &self,
        payload: &Payload,
        row: usize,
        axis: usize,
        value: &str,
        why: &str,
    ) -> Result<T> {
        let (function, name) = (&self.layout.function, self.feature_name(axis));
        exec_err!(
            "{function}: '{name}' is {value} in {}, but {why}.",
            describe_row(payload, row, &self.layout)?
        )
    }
}
