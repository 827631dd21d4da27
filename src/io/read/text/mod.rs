//! CSV, TSV and JSON, which are read once for their columns' types and once for their rows.

mod cells;
mod column_types;
mod delimited;
mod geojson;
mod json;
mod json_values;
mod long_integers;
mod numbers;
mod pieces;
mod quoting;
mod splitter;

pub(super) use column_types::Evidence;
pub(super) use delimited::Delimited;
pub(super) use json::{describe_json, read_json};
pub(super) use long_integers::LongIntegers;
pub(super) use pieces::Allowance;
