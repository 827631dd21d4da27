//! JSON lines, or one array of objects.

use std::collections::HashMap;
use std::io::{self, BufRead, Cursor, Read};

use arrow::array::RecordBatchReader;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::{Result, plan_err};
use datafusion_datasource_json::utils::JsonArrayToNdjsonReader;
use pknn_udfs::{Notation, TextOptions};
use serde_json::Value;

use super::column_types::Evidence;
use super::long_integers::{Line, LongIntegers};
use crate::io::read::foreign::{TELLING_BYTES, identify, is_geojson};
use crate::io::read::stored::StoredFile;

const BUFFER_BYTES: usize = 64 << 10;

/// The file with one object to a line.
enum Lines {
    Plain(Box<dyn BufRead>),
    Array(JsonArrayToNdjsonReader<OneLine>),
}

/// An array's line ends mean nothing, since none can stand within a string.
struct OneLine(Box<dyn BufRead>);

impl Read for OneLine {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        buffer[..read].iter_mut().filter(|it| **it == b'\n').for_each(|it| *it = b' ');
        Ok(read)
    }
}

impl Lines {
    fn open(file: &StoredFile, options: &TextOptions) -> Result<Self> {
        let (mut text, mut start) = (file.text(options)?, Vec::new());
        text.by_ref().take(TELLING_BYTES).read_to_end(&mut start)?;
        if let Some(kind) = identify(&start).filter(|_| is_geojson(&start)) {
            return plan_err!("the text is {kind}");
        }
        let is_array = start.trim_ascii_start().starts_with(b"[");
        let text = Box::new(Cursor::new(start).chain(text));
        Ok(match is_array {
            true => {
                Self::Array(JsonArrayToNdjsonReader::with_capacity(OneLine(text), BUFFER_BYTES))
            }
            false => Self::Plain(text),
        })
    }
}

fn parse_object(text: &str) -> Result<Value, String> {
    match serde_json::from_str::<Value>(text) {
        Ok(object) if object.is_object() => Ok(object),
        Err(error) if is_at_non_finite(text, &error) => Err(
            "holds NaN or Infinity, as Python writes them, which are not JSON. Convert the file, as with pandas.read_json(path, lines=True).to_parquet(..).".into(),
        ),
        _ => Err(
            "is not one JSON object. Save the file with one object to a line, or as one array of objects.".into(),
        ),
    }
}

fn is_at_non_finite(text: &str, error: &serde_json::Error) -> bool {
    let rest = text.get(error.column().saturating_sub(1)..).unwrap_or("");
    rest.starts_with("NaN") || rest.starts_with("Infinity")
}

/// The file's columns and rows. Reads every object, since any may change a column's type.
pub(in crate::io::read) fn describe_json(
    file: &StoredFile,
    options: &TextOptions,
) -> Result<(Schema, LongIntegers, usize)> {
    let mut lines = Lines::open(file, options)?;
    let (text, unit, first): (&mut dyn BufRead, _, _) = match &mut lines {
        Lines::Plain(text) => (text, "line", 1 + options.skip_rows as u64),
        Lines::Array(text) => (text, "item", 1),
    };
    let (mut evidence, mut long, mut rows) =
        (HashMap::<String, (_, Evidence)>::new(), LongIntegers::default(), 0);
    let filled = (first..).zip(text.lines());
    let filled = filled.filter(|(_, text)| !text.as_ref().is_ok_and(|it| it.trim().is_empty()));
    let values = filled.map(|(line, text)| {
        let refuse = |why: String| ArrowError::JsonError(format!("{unit} {line} {why}"));
        let text = text.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => refuse(format!(
                "cannot be read ({error}). If it is not UTF-8, pass encoding => ..."
            )),
            _ => error.into(),
        })?;
        let value = parse_object(&text).map_err(refuse)?;
        for (name, value) in value.as_object().into_iter().flatten() {
            let cell = if value.is_number() { "0" } else { value.as_str().unwrap_or("") };
            let first_seen = || ((line, text.find(&format!("\"{name}\""))), Evidence::default());
            let (_, cells) = evidence.entry(name.clone()).or_insert_with(first_seen);
            cells.add(cell, line, Notation::default());
        }
        long.note(&mut Vec::new(), &value, &Line::new(&text));
        rows += 1;
        Ok(value)
    });
    let schema = infer_json_schema_from_iterator(values)?;
    if let Lines::Array(array) = &lines {
        array.validate_complete()?;
    }
    let mark = |field: &FieldRef| {
        let (first_seen, cells) = evidence.remove(field.name()).unwrap_or_default();
        (first_seen, cells.mark(Field::clone(field), cells.advice_on_strings()))
    };
    let mut fields: Vec<_> = schema.fields().iter().map(mark).collect();
    // The parser sorts the keys, which would put latitude before longitude.
    fields.sort_by_key(|(first_seen, _)| *first_seen);
    Ok((Schema::new(fields.into_iter().map(|(_, field)| field).collect::<Vec<_>>()), long, rows))
}

pub(in crate::io::read) fn read_json(
    file: &StoredFile,
    options: &TextOptions,
    wanted: SchemaRef,
    batch_size: usize,
) -> Result<impl RecordBatchReader + use<>> {
    let text = match Lines::open(file, options)? {
        Lines::Plain(text) => text,
        Lines::Array(text) => Box::new(text),
    };
    let reader = ReaderBuilder::new(wanted).with_batch_size(batch_size).with_coerce_primitive(true);
    Ok(reader.build(text)?)
}
