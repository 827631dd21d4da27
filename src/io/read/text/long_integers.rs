//! Keeps the digits of JSON's whole numbers, which Arrow reads as floats unless all fit an Int64.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use pknn_udfs::mark_almost_numeric;
use serde_json::{Number, Value};

use super::numbers::is_exact;
use crate::io::read::exact::FIRST_GAP;

/// One object as it is written.
pub(in crate::io::read) struct Line<'a> {
    text: &'a str,
    /// The bits of each float that the parser makes by rounding a whole number.
    rounded: OnceCell<HashSet<u64>>,
}

impl<'a> Line<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rounded: OnceCell::new() }
    }
}

/// The parser has rounded a very long number already, so its digits are sought in the line.
fn is_rounded(number: &Number, line: &Line) -> bool {
    let find = || {
        let words = line.text.split(|it: char| !it.is_ascii_alphanumeric() && it != '.');
        let long = words.filter(|it| it.bytes().all(|it| it.is_ascii_digit()) && !is_exact(it));
        long.filter_map(|it| serde_json::from_str(it).ok()).map(f64::to_bits).collect()
    };
    let size = number.as_f64().unwrap_or_default().abs();
    size >= FIRST_GAP && line.rounded.get_or_init(find).contains(&size.to_bits())
}

/// The fields, each by its path, that hold whole numbers which a Float64 would round.
#[derive(Debug, Default)]
pub(in crate::io::read) struct LongIntegers(HashSet<Vec<String>>);

impl LongIntegers {
    /// `text` is the line that holds `value`.
    pub fn note<'a>(&mut self, path: &mut Vec<&'a str>, value: &'a Value, text: &Line) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.note(path, item, text)),
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                path.push(name);
                self.note(path, member, text);
                path.pop();
            }),
            Value::Number(number) if is_rounded(number, text) => {
                self.0.insert(path.iter().map(|&name| name.into()).collect());
            }
            _ => {}
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Makes text of such fields, unless they are integers throughout.
    pub fn keep_digits(&self, schema: &Schema) -> Schema {
        let column = |field: &FieldRef| {
            let kept = self.retyped(field, vec![field.name().clone()]);
            match kept.data_type() {
                DataType::Utf8 if field.data_type().is_floating() => mark_almost_numeric(
                    kept,
                    "a Float64 would round some of its whole numbers. Cast it in a subquery".into(),
                ),
                _ => kept,
            }
        };
        Schema::new(schema.fields().iter().map(column).collect::<Vec<_>>())
    }

    fn retyped(&self, field: &Field, path: Vec<String>) -> Field {
        let member = |it: &FieldRef| self.retyped(it, [&path[..], &[it.name().clone()]].concat());
        field.clone().with_data_type(match field.data_type() {
            DataType::Float64 if self.0.contains(&path) => DataType::Utf8,
            DataType::List(item) => DataType::List(Arc::new(self.retyped(item, path.clone()))),
            DataType::Struct(members) => DataType::Struct(members.iter().map(member).collect()),
            other => other.clone(),
        })
    }
}
