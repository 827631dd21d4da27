//! A hash of each row's id, features and weight.

use std::fmt::Write;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::ArrayFormatter;
use datafusion::error::Result;
use pknn_kernels::Metric;
use pknn_kernels::random::{hash, hash_bytes};

use super::Rows;

/// The same on every machine and in every release, since checkpoints hold their sums. Float32 rows
/// are embedded for `metric` first.
pub(crate) fn row_keys(rows: &Rows, metric: Metric) -> Result<Vec<u64>> {
    let ids = rows.payload.ids();
    let integers = ids.data_type().is_integer().then(|| cast(ids, &DataType::Int64)).transpose()?;
    let integers = integers.as_ref().map(|integers| integers.as_primitive::<Int64Type>());
    let (formatter, mut text) = (ArrayFormatter::try_new(ids, &Default::default())?, String::new());
    let keys =
        rows.coordinates.embedded_hashes(metric).into_iter().enumerate().map(|(row, place)| {
            let id = match integers {
                Some(integers) if integers.is_valid(row) => integers.value(row).cast_unsigned(),
                _ => {
                    text.clear();
                    write!(text, "{}", formatter.value(row))?;
                    hash_bytes(text.as_bytes())
                }
            };
            Ok(match rows.coordinates.weight(row) {
                1.0 => hash(place, id),
                weight => hash(hash(place, id), weight.to_bits()),
            })
        });
    keys.collect()
}
