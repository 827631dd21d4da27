//! Widens one file's column to the type that it has in the table, without changing a value.

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use arrow::util::display::array_value_to_string;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use pknn_udfs::{as_lists, item_of};

/// From here on, a Float64 lacks some whole numbers.
pub(super) const FIRST_GAP: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Whether [`widen`] can fail on some value.
pub(super) fn may_not_fit(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => false,
        (Dictionary(_, values), _) => may_not_fit(values, to),
        (Struct(own), Struct(wide)) => own.iter().any(|field| {
            let wide = wide.find(field.name());
            wide.is_some_and(|(_, wide)| may_not_fit(field.data_type(), wide.data_type()))
        }),
        (_, Float64) => matches!(from, Int64 | UInt64) || from.is_decimal(),
        _ => match item_of(from).zip(item_of(to)) {
            Some((own, wide)) => may_not_fit(own.data_type(), wide.data_type()),
            None => from.is_temporal(),
        },
    }
}

pub(super) fn widen(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (name, to) = (field.name(), field.data_type());
    if column.data_type() == to {
        return Ok(column.clone());
    }
    if let Some(value) = first_rounded(column, to)? {
        return exec_err!(
            "'{name}' holds {value}, but is Float64 in another file, which would round it. Give it one type in all the files."
        );
    }
    cast_column(column, to, &DEFAULT_CAST_OPTIONS).map_err(|error| {
        let why = error.find_root().message();
        exec_datafusion_err!("'{name}' does not fit {to}, its type in other files ({why}).")
    })
}

fn first_rounded(column: &dyn Array, to: &DataType) -> Result<Option<String>> {
    match (column.data_type(), to) {
        (from, _) if !may_not_fit(from, to) => Ok(None),
        (DataType::Dictionary(_, values), _) => first_rounded(&cast(column, values)?, to),
        (_, DataType::Struct(fields)) => {
            let found = fields.iter().find_map(|field| {
                let values = column.as_struct().column_by_name(field.name())?;
                first_rounded(values, field.data_type()).transpose()
            });
            found.transpose()
        }
        (from, DataType::Float64) => {
            let floats = cast(column, to)?;
            let is_large = |it: Option<f64>| it.is_some_and(|it| it.abs() >= FIRST_GAP);
            let order = make_comparator(column, &cast(&floats, from)?, Default::default())?;
            let mut rows = floats.as_primitive::<Float64Type>().iter().enumerate();
            let row = rows.position(|(row, float)| is_large(float) && order(row, row).is_ne());
            Ok(row.map(|row| array_value_to_string(column, row)).transpose()?)
        }
        _ => match item_of(to) {
            Some(item) => first_rounded(as_lists(column)?.values(), item.data_type()),
            None => Ok(None),
        },
    }
}
