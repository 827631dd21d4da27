//! The type of a column of text, from all its cells, and its values in that type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray,
};
use arrow::datatypes::{DataType, Field, Float64Type};
use pknn_udfs::{Notation, mark_almost_numeric};

use super::numbers::{NOTATIONS, arguments, is_exact, is_plain_fraction, number, plain};

/// Beside numbers, these are NULL, as R, Excel, pandas and databases write it.
const MISSING: [&str; 8] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N"];

/// How many cells there are of each kind.
#[derive(Clone, Debug, Default)]
pub(in crate::io::read) struct Evidence {
    /// Whether cells that differ must stay apart, as `1.1` and `1.10` would not as numbers.
    is_key: bool,
    pub bytes: usize,
    integers: u64,
    /// Whole numbers that an Int64 would change, such as `007`.
    codes: u64,
    fractions: u64,
    booleans: u64,
    lists: u64,
    /// Such as `1,5` or `12 km`.
    almost_numbers: u64,
    texts: u64,
    /// Whether a whole number is written as `1.0`. Noted only for a key.
    has_whole_fractions: bool,
    /// The first cell that is no plain number, with its line.
    example: Option<(u64, String)>,
    /// The first cell that a Float64 would not keep apart from others.
    inexact: Option<(u64, String)>,
    /// For each of [`NOTATIONS`], whether some number is not written in it.
    ruled_out: [bool; NOTATIONS.len()],
}

fn list(cell: &str) -> Option<Vec<Option<f64>>> {
    cell.starts_with('[').then(|| serde_json::from_str(cell).ok()).flatten()
}

fn is_almost_a_number(cell: &str) -> bool {
    let digits = cell.trim_start_matches(|it: char| !it.is_alphanumeric());
    let unit = digits.trim_start_matches(|it: char| {
        it.is_ascii_digit() || it.is_whitespace() || ".,'’\"°′″".contains(it)
    });
    let is_exponent = unit.starts_with(['e', 'E']) && unit[1..].parse::<i16>().is_ok();
    digits.starts_with(|it: char| it.is_ascii_digit())
        && (is_exponent
            || unit.chars().count() <= 3 && !unit.contains(|it: char| it.is_ascii_digit()))
}

impl Evidence {
    pub fn new(is_key: bool) -> Self {
        Self { is_key, ..Self::default() }
    }

    pub fn add(&mut self, cell: &str, line: u64, notation: Notation) {
        self.bytes += cell.len();
        if !self.is_key && notation.decimal == '.' && is_plain_fraction(cell) {
            self.fractions += 1;
            return self.rule_out(cell, |other| other.decimal != '.');
        }
        if cell.is_empty() || MISSING.contains(&cell) {
            return;
        }
        let sample = || (line, cell.chars().take(40).collect());
        let spelled = plain(cell, notation).unwrap_or_default();
        let digits = spelled.strip_prefix(['-', '+']).unwrap_or(&spelled);
        let (mut is_plain, mut stays_apart) = (false, true);
        if !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit()) {
            let has_sign_to_lose = self.is_key && (cell.starts_with('+') || cell == "-0");
            is_plain = (digits.len() == 1 || !digits.starts_with('0'))
                && spelled.parse::<i64>().is_ok()
                && !has_sign_to_lose;
            stays_apart = is_exact(digits) && (is_plain || !self.is_key);
            *if is_plain { &mut self.integers } else { &mut self.codes } += 1;
        } else if let Ok(number) = spelled.parse::<f64>() {
            is_plain = true;
            stays_apart = !self.is_key || format!("{number:?}") == spelled;
            self.has_whole_fractions |= self.is_key && number.fract() == 0.0;
            self.fractions += 1;
            self.rule_out(cell, |other| other.decimal != notation.decimal);
        } else if ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(cell)) {
            self.booleans += 1;
        } else if list(cell).is_some() {
            self.lists += 1;
        } else if is_almost_a_number(cell) {
            self.almost_numbers += 1;
            self.rule_out(cell, |_| true);
        } else {
            self.texts += 1;
        }
        if !is_plain {
            self.example.get_or_insert_with(sample);
        }
        if !stays_apart {
            self.inexact.get_or_insert_with(sample);
        }
    }

    fn rule_out(&mut self, cell: &str, is_in_doubt: impl Fn(&Notation) -> bool) {
        for (is_out, notation) in self.ruled_out.iter_mut().zip(&NOTATIONS) {
            *is_out = *is_out || is_in_doubt(notation) && number(cell, *notation).is_none();
        }
    }

    /// Takes in the same column of a later piece or file.
    pub fn absorb(&mut self, other: &Self) {
        self.bytes += other.bytes;
        self.integers += other.integers;
        self.codes += other.codes;
        self.fractions += other.fractions;
        self.booleans += other.booleans;
        self.lists += other.lists;
        self.almost_numbers += other.almost_numbers;
        self.texts += other.texts;
        self.has_whole_fractions |= other.has_whole_fractions;
        self.example = self.example.take().or_else(|| other.example.clone());
        self.inexact = self.inexact.take().or_else(|| other.inexact.clone());
        self.ruled_out = std::array::from_fn(|at| self.ruled_out[at] || other.ruled_out[at]);
    }

    fn numbers(&self) -> u64 {
        self.integers + self.codes + self.fractions
    }

    fn cells(&self) -> u64 {
        self.numbers() + self.booleans + self.lists + self.almost_numbers + self.texts
    }

    /// Whether a column of this type holds every cell.
    pub fn fits(&self, data_type: &DataType) -> bool {
        self.cells()
            == match data_type {
                DataType::Null => 0,
                DataType::Int64 => self.integers,
                DataType::Float64 => {
                    let has_twins = self.has_whole_fractions && self.integers > 0;
                    if self.inexact.is_some() || has_twins { 0 } else { self.numbers() }
                }
                DataType::Boolean => self.booleans,
                DataType::List(_) => self.lists,
                _ => return true,
            }
    }

    /// A table without rows has no types to tell.
    pub fn field(&self, name: &str, has_rows: bool) -> Field {
        let data_type = match self.cells() {
            0 if has_rows => DataType::Utf8,
            0 => DataType::Null,
            _ if self.fits(&DataType::Int64) => DataType::Int64,
            _ if self.fractions > 0 && self.fits(&DataType::Float64) => DataType::Float64,
            all if all == self.booleans => DataType::Boolean,
            all if all == self.lists => DataType::new_list(DataType::Float64, true),
            _ => DataType::Utf8,
        };
        self.mark(Field::new(name, data_type, true), self.advice())
    }

    /// Notes `why` a column that is mostly numbers is text.
    pub fn mark(&self, field: Field, why: String) -> Field {
        let numeric = self.numbers() + self.almost_numbers + self.lists;
        if !field.data_type().is_string() || numeric == 0 || 2 * numeric < self.cells() {
            return field;
        }
        mark_almost_numeric(field, why)
    }

    fn advice(&self) -> String {
        let Some((line, cell)) = self.example.as_ref().or(self.inexact.as_ref()) else {
            return "it writes whole numbers both as 1 and as 1.0. Cast it in a subquery".into();
        };
        let possible = NOTATIONS.into_iter().zip(self.ruled_out).filter(|&(_, is_out)| !is_out);
        let possible: Vec<_> = possible.map(|(notation, _)| notation).collect();
        // Of those with one decimal mark, the first has no needless argument.
        let first_with = |mark| possible.iter().find(|it| it.decimal == mark).copied();
        let remedy = match [first_with(','), first_with('.')].map(|it| it.map(arguments)) {
            _ if self.example.is_none() => {
                "As numbers, cells could merge. Cast it in a subquery".into()
            }
            [Some(a), Some(b)] if self.almost_numbers > 0 => {
                format!("Pass {a} or {b}, as the file has it")
            }
            [Some(only), None] | [None, Some(only)] if self.almost_numbers > 0 => {
                format!("If that is how the file writes numbers, pass {only}")
            }
            _ => "Mend the file, or use try_cast in a subquery".into(),
        };
        format!("line {line} has {cell:?}. {remedy}")
    }

    /// For JSON, whose numbers have one notation.
    pub fn advice_on_strings(&self) -> String {
        match &self.example {
            Some((line, cell)) => {
                format!("line {line} has {cell:?}. Mend the file, or use try_cast in a subquery")
            }
            None => "its numbers are in quotes. Cast it in a subquery".into(),
        }
    }
}

/// The cells [fit](Evidence::fits) `data_type`, so what does not parse is missing.
pub(super) fn parse<'a>(
    cells: impl Iterator<Item = &'a str>,
    data_type: &DataType,
    notation: Notation,
) -> ArrayRef {
    match data_type {
        DataType::Null => Arc::new(NullArray::new(cells.count())),
        DataType::Int64 => {
            Arc::new(cells.map(|cell| plain(cell, notation)?.parse().ok()).collect::<Int64Array>())
        }
        DataType::Float64 => {
            Arc::new(cells.map(|cell| number(cell, notation)).collect::<Float64Array>())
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
