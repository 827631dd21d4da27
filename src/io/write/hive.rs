//! The names of `name=value` folders, as Hive spells them.

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, exec_err};

use crate::io::read::NULL_FOLDER;

/// What Hive escapes, and `<>|`, which Windows forbids. Letters beyond ASCII stay as they are,
/// since escaping would make a long name three times as long.
const RESERVED: &str = "\"#%'*/:=?\\{[]^<>|";

pub(super) fn can_name_folders(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => can_name_folders(values),
        DataType::Boolean | DataType::Null => true,
        DataType::Interval(_) | DataType::Duration(_) => false,
        other => other.is_string() || other.is_numeric() || other.is_temporal(),
    }
}

pub(super) fn folder_name(name: &str, column: &ArrayRef, row: usize) -> Result<String> {
    let mut cell = column.slice(row, 1);
    if cell.logical_null_count() > 0 {
        return Ok(format!("{}={NULL_FOLDER}", escape(name)));
    }
    if *cell.data_type() == DataType::Date64 {
        cell = cast(&cell, &DataType::Date32)?;
    }
    let value = ArrayFormatter::try_new(&cell, &FormatOptions::new())?.value(0).try_to_string()?;
    if value == NULL_FOLDER {
        return exec_err!("'{name}' holds the text {NULL_FOLDER}, which would be read as NULL.");
    }
    Ok(format!("{}={}", escape(name), escape(&value)))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if letter.is_ascii_control() || RESERVED.contains(letter) {
            escaped += &format!("%{:02X}", letter as u8);
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// The same for every spelling of one folder. Writers differ in what they escape.
pub(super) fn unescape(folder: &str) -> String {
    percent_encoding::percent_decode_str(folder).decode_utf8_lossy().into_owned()
}
