//! Finds the whole numbers that float64 would change.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use datafusion::error::Result;

use crate::{as_lists, item_of};

/// Up to here, every whole number is exact.
const LAST_SAFE: f64 = ((1u64 << f64::MANTISSA_DIGITS) - 1) as f64;
const SAFE_DIGITS: i16 = 15;

fn may_be_inexact(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Int64 | UInt64 => true,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => i16::from(*digits) - i16::from(*scale) > SAFE_DIGITS,
        Dictionary(_, values) => may_be_inexact(values),
        // A sparse vector's size and indices are checked by themselves.
        Struct(fields) => {
            fields.iter().any(|it| is_value(it.name()) && may_be_inexact(it.data_type()))
        }
        _ => item_of(data_type).is_some_and(|item| may_be_inexact(item.data_type())),
    }
}

fn is_value(part: &str) -> bool {
    ["x", "y", "z", "values"].contains(&part)
}

/// Ends a sentence about a column of features, if a value's whole part would be rounded.
pub fn why_inexact(column: &dyn Array) -> Result<Option<String>> {
    if !may_be_inexact(column.data_type()) {
        return Ok(None);
    }
    if let Some(parts) = column.as_struct_opt() {
        let parts = parts.fields().iter().zip(parts.columns()).filter(|it| is_value(it.0.name()));
        return parts.filter_map(|(_, part)| why_inexact(part).transpose()).next().transpose();
    }
    if item_of(column.data_type()).is_some() {
        let lists = as_lists(column)?;
        let (first, last) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
        return why_inexact(&lists.values().slice(first, last - first));
    }
    let floats = cast(column, &DataType::Float64)?;
    let floats = floats.as_primitive::<Float64Type>();
    for (row, x) in floats.values().iter().enumerate() {
        if x.abs() > LAST_SAFE && floats.is_valid(row) {
            let value = array_value_to_string(column, row)?;
            if value.split('.').next() != Some(&format!("{x:.0}")) {
                return Ok(Some(format!(
                    "holds {value}, which a 64-bit float cannot hold exactly. Subtract an origin in a subquery, or cast it to DOUBLE to accept the rounding"
                )));
            }
        }
    }
    Ok(None)
}
