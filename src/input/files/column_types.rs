//! The type of a column of text, from all its cells, and its values in that type.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, StringArray};
use arrow::datatypes::{DataType, Field, Float64Type};
use pknn_udfs::mark_almost_numeric;

/// Beside numbers, these are NULL, as R, Excel, pandas and databases write it.
const MISSING: [&str; 8] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N"];

/// How many cells there are of each kind.
#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    integers: u64,
    /// Whole numbers that an Int64 would change, such as `007`.
    codes: u64,
    fractions: u64,
    booleans: u64,
    lists: u64,
    /// Such as `1,5` or `12 km`.
    almost_numbers: u64,
    texts: u64,
    /// The first cell that is no plain number, with its line.
    example: Option<(u64, String)>,
}

fn number(cell: &str, has_decimal_commas: bool) -> Option<f64> {
    let plain = match has_decimal_commas {
        // The point would then group thousands.
        true if cell.contains('.') => return None,
        true => Cow::Owned(cell.replace(',', ".")),
        false => Cow::Borrowed(cell),
    };
    plain.parse().ok()
}

fn list(cell: &str) -> Option<Vec<Option<f64>>> {
    cell.starts_with('[').then(|| serde_json::from_str(cell).ok()).flatten()
}

fn is_almost_a_number(cell: &str) -> bool {
    let digits = cell.trim_start_matches(|it: char| !it.is_alphanumeric());
    let unit = digits.trim_start_matches(|it: char| {
        it.is_ascii_digit() || it.is_whitespace() || ".,'\"°′″".contains(it)
    });
    let is_exponent = unit.starts_with(['e', 'E']) && unit[1..].parse::<i16>().is_ok();
    digits.starts_with(|it: char| it.is_ascii_digit())
        && (is_exponent
            || unit.chars().count() <= 3 && !unit.contains(|it: char| it.is_ascii_digit()))
}

impl Evidence {
    pub fn add(&mut self, cell: &str, line: u64, has_decimal_commas: bool) {
        let digits = cell.strip_prefix(['-', '+']).unwrap_or(cell);
        let (kind, is_plain) = if cell.is_empty() || MISSING.contains(&cell) {
            return;
        } else if !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit()) {
            match (digits.len() == 1 || !digits.starts_with('0')) && cell.parse::<i64>().is_ok() {
                true => (&mut self.integers, true),
                false => (&mut self.codes, false),
            }
        } else if number(cell, has_decimal_commas).is_some() {
            (&mut self.fractions, true)
        } else if ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(cell)) {
            (&mut self.booleans, false)
        } else if list(cell).is_some() {
            (&mut self.lists, false)
        } else if is_almost_a_number(cell) {
            (&mut self.almost_numbers, false)
        } else {
            (&mut self.texts, false)
        };
        *kind += 1;
        if !is_plain && self.example.is_none() {
            self.example = Some((line, cell.chars().take(40).collect()));
        }
    }

    fn numbers(&self) -> u64 {
        self.integers + self.codes + self.fractions
    }

    fn cells(&self) -> u64 {
        self.numbers() + self.booleans + self.lists + self.almost_numbers + self.texts
    }

    pub fn is_empty(&self) -> bool {
        self.cells() == 0
    }

    /// A table without rows gets numbers, so that it gives an empty result and no error.
    pub fn field(&self, name: &str, has_rows: bool) -> Field {
        let data_type = match self.cells() {
            0 if has_rows => DataType::Utf8,
            0 => DataType::Float64,
            all if all == self.integers => DataType::Int64,
            // An id keeps its digits, even if one of them reads as `1e5`.
            all if all == self.numbers()
                && self.fractions > 0
                && !(self.codes > 0 && name.eq_ignore_ascii_case("id")) =>
            {
                DataType::Float64
            }
            all if all == self.booleans => DataType::Boolean,
            all if all == self.lists => DataType::new_list(DataType::Float64, true),
            _ => DataType::Utf8,
        };
        self.mark(Field::new(name, data_type, true))
    }

    /// Notes why a column that is mostly numbers is text.
    pub fn mark(&self, field: Field) -> Field {
        let numeric = self.numbers() + self.almost_numbers + self.lists;
        if !field.data_type().is_string() || numeric == 0 || 2 * numeric < self.cells() {
            return field;
        }
        let why = match &self.example {
            Some((line, cell)) if number(cell, true).is_some() && cell.contains(',') => {
                format!(
                    "line {line} has {cell:?}. If that comma is a decimal mark, pass decimal => ','"
                )
            }
            Some((line, cell)) => {
                format!("line {line} has {cell:?}. Mend the file, or use try_cast in a subquery")
            }
            None => "its numbers are in quotes. Cast it in a subquery".into(),
        };
        mark_almost_numeric(field, why)
    }
}

/// `data_type` is one that [`Evidence::field`] gave for these cells, so what does not parse is missing.
pub(super) fn parse<'a>(
    cells: impl Iterator<Item = &'a str>,
    data_type: &DataType,
    has_decimal_commas: bool,
) -> ArrayRef {
    match data_type {
        DataType::Int64 => Arc::new(cells.map(|cell| cell.parse().ok()).collect::<Int64Array>()),
        DataType::Float64 => {
            Arc::new(cells.map(|cell| number(cell, has_decimal_commas)).collect::<Float64Array>())
        }
        DataType::Boolean => Arc::new(
            cells.map(|cell| cell.to_lowercase().parse::<bool>().ok()).collect::<BooleanArray>(),
        ),
        DataType::List(_) => {
            Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(cells.map(list)))
        }
        _ => Arc::new(
            cells.map(|cell| Some(cell).filter(|it| !it.is_empty())).collect::<StringArray>(),
        ),
    }
}
