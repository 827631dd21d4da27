//! JSON lines, one array of objects, or GeoJSON.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, Cursor, Read};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::Result;
use datafusion_datasource_json::utils::JsonArrayToNdjsonReader;
use pknn_udfs::{Notation, TextOptions};
use serde_json::Value;

use super::column_types::Evidence;
use super::geojson::{Features, GEOMETRY};
use super::long_integers::{Line, LongIntegers};
use super::pieces::{Allowance, Piece, Pieces};
use crate::common::MAX_NESTING;
use crate::io::read::foreign::{TELLING_BYTES, is_geojson};
use crate::io::read::formats::{GEOJSON, extension};
use crate::io::read::stored::StoredFile;

const BUFFER_BYTES: usize = 64 << 10;

/// The file with one object to a line.
enum Lines {
    Plain(Box<dyn BufRead>),
    Array(JsonArrayToNdjsonReader<OneLine>),
    Features(Features),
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
    fn open(file: &StoredFile, options: &TextOptions, allowance: Allowance) -> Result<Self> {
        let (mut text, mut start) = (file.text(options)?, Vec::new());
        text.by_ref().take(TELLING_BYTES).read_to_end(&mut start)?;
        let has_features = is_geojson(&start)
            || extension(file.path()).0.is_some_and(|it| GEOJSON.contains(&&*it));
        let is_array = start.trim_ascii_start().starts_with(b"[");
        let text = Box::new(Cursor::new(start).chain(text));
        Ok(match is_array {
            _ if has_features => Self::Features(Features::new(text, allowance.record_bytes)),
            true => {
                Self::Array(JsonArrayToNdjsonReader::with_capacity(OneLine(text), BUFFER_BYTES))
            }
            false => Self::Plain(text),
        })
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(text) => text.read(buffer),
            Self::Array(text) => text.read(buffer),
            Self::Features(text) => text.read(buffer),
        }
    }
}

fn parse_object(text: &str) -> Result<Value, String> {
    match serde_json::from_str::<Value>(text) {
        Ok(object) if object.is_object() => Ok(object),
        Err(error) if is_at_non_finite(text, &error) => Err(
            "holds NaN or Infinity, as Python writes them, which are not JSON. Convert the file, as with pandas.read_json(path, lines=True).to_parquet(..).".into(),
        ),
        Err(error) if error.to_string().starts_with("recursion limit") => {
 Err(format!("nests lists or objects over {MAX_NESTING} deep, which is the limit."))
}
_ => Err(
"is not one JSON object. Save the file with one object to a line, or as one array of objects.".into(),
        ),
    }
}

fn is_at_non_finite(text: &str, error: &serde_json::Error) -> bool {
    let rest = text.get(error.column().saturating_sub(1)..).unwrap_or("");
    rest.starts_with("NaN") || rest.starts_with("Infinity")
}

/// What some objects hold.
#[derive(Default)]
struct Findings {
    /// For each key, the line and place where it first stands, and its values.
    columns: HashMap<String, ((u64, Option<usize>), Evidence)>,
    long_integers: LongIntegers,
    rows: usize,
}

impl Findings {
    /// Also gives one object of each shape, from which all their types follow.
    fn of(piece: &Piece, unit: &str) -> Result<(Self, Vec<Value>)> {
        let (mut found, mut examples) = (Self::default(), Vec::new());
        let (mut shapes, mut shape) = (HashSet::new(), Vec::new());
        for (line, text) in (piece.line..).zip(piece.bytes.split(|&byte| byte == b'\n')) {
            let refuse = |why: String| ArrowError::JsonError(format!("{unit} {line} {why}"));
            let text = str::from_utf8(text).map_err(|error| {
                refuse(format!(
                    "cannot be read ({error}). If it is not UTF-8, pass encoding => ..."
                ))
            })?;
            if text.trim().is_empty() {
                continue;
            }
            let object = parse_object(text).map_err(refuse)?;
            found.note(&object, line, text);
            shape.clear();
            write_shape(&object, &mut shape);
            if !shapes.contains(&shape) {
                shapes.insert(shape.clone());
                examples.push(object);
            }
        }
        Ok((found, examples))
    }

    fn note(&mut self, object: &Value, line: u64, text: &str) {
        for (name, value) in object.as_object().into_iter().flatten() {
            let cells = match self.columns.get_mut(name) {
                Some((_, cells)) => cells,
                None => {
                    let first_seen = (line, text.find(&format!("\"{name}\"")));
                    &mut self
                        .columns
                        .entry(name.clone())
                        .or_insert((first_seen, Evidence::default()))
                        .1
                }
            };
            let cell = if value.is_number() { "0" } else { value.as_str().unwrap_or("") };
            cells.add(cell, line, Notation::default());
            if value.is_array() || value.is_object() {
                cells.bytes += nested_bytes(value);
            }
        }
        self.long_integers.note(&mut Vec::new(), object, &Line::new(text));
        self.rows += 1;
    }

    fn absorb(&mut self, later: Self) {
        for (name, (first_seen, cells)) in later.columns {
            self.columns.entry(name).or_insert((first_seen, Evidence::default())).1.absorb(&cells);
        }
        self.long_integers.extend(&later.long_integers);
        self.rows += later.rows;
    }
}

/// About what it takes in an array.
fn nested_bytes(value: &Value) -> usize {
    size_of::<u64>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(nested_bytes).sum(),
            Value::Object(members) => members.values().map(nested_bytes).sum(),
            _ => 0,
        }
}

/// Its keys and the kinds of its values. Like items that follow each other count as one.
fn write_shape(value: &Value, shape: &mut Vec<u8>) {
    match value {
        Value::Null => shape.push(b'0'),
        Value::Bool(_) => shape.push(b'b'),
        Value::Number(number) => shape.push(if number.is_i64() { b'i' } else { b'f' }),
        Value::String(_) => shape.push(b's'),
        Value::Array(items) => {
            shape.push(b'[');
            let mut last = shape.len();
            for item in items {
                let start = shape.len();
                write_shape(item, shape);
                if shape[last..start] == shape[start..] {
                    shape.truncate(start);
                } else {
                    last = start;
                }
            }
            shape.push(b']');
        }
        Value::Object(members) => {
            shape.push(b'{');
            shape.extend(members.len().to_le_bytes());
            for (name, member) in members {
                shape.extend(name.len().to_le_bytes());
                shape.extend(name.as_bytes());
                write_shape(member, shape);
            }
        }
    }
}

/// The file's columns, the bytes of each, and its rows. Reads every object, since any may change a column's type.
pub(in crate::io::read) fn describe_json(
    file: &StoredFile,
    options: &TextOptions,
    allowance: Allowance,
) -> Result<(Schema, Vec<usize>, LongIntegers, usize)> {
    let (mut lines, mut found) = (Lines::open(file, options, allowance)?, Findings::default());
    let (unit, first) = match lines {
        Lines::Plain(_) => ("line", 1 + options.skip_rows as u64),
        Lines::Array(_) => ("item", 1),
        Lines::Features(_) => ("feature", 1),
    };
    let pieces = allowance
        .map(Pieces::new(&mut lines, None, first, allowance.record_bytes), move |it| {
            Findings::of(&it, unit)
        });
    let examples = pieces.flat_map(|piece| match piece {
        Ok((later, examples)) => {
            found.absorb(later);
            examples.into_iter().map(Ok).collect()
        }
        Err(error) => vec![Err(error.into())],
    });
    let schema = infer_json_schema_from_iterator(examples)?;
    let Findings { columns: mut evidence, long_integers: long, rows } = found;
    if let Lines::Array(array) = &lines {
        array.validate_complete()?;
    }
    let mark = |field: &FieldRef| {
        let (first_seen, cells) = evidence.remove(field.name()).unwrap_or_default();
        let field = match &lines {
            Lines::Features(features) if field.name() == GEOMETRY => features.field(),
            _ => cells.mark(Field::clone(field), cells.advice_on_strings()),
        };
        (first_seen, (field, cells.bytes))
    };
    let mut fields: Vec<_> = schema.fields().iter().map(mark).collect();
    // The parser sorts the keys, which would put latitude before longitude.
    fields.sort_by_key(|(first_seen, _)| *first_seen);
    let (fields, bytes): (Vec<_>, _) = fields.into_iter().map(|(_, column)| column).unzip();
    Ok((Schema::new(fields), bytes, long, rows))
}

pub(in crate::io::read) fn read_json(
    file: &StoredFile,
    options: &TextOptions,
    wanted: SchemaRef,
    allowance: Allowance,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let parse = move |piece: Piece| {
        let lines = 1 + memchr::memchr_iter(b'\n', &piece.bytes).count();
        let reader = ReaderBuilder::new(wanted.clone()).with_batch_size(lines);
        Ok(reader.with_coerce_primitive(true).build(&piece.bytes[..])?.collect::<Vec<_>>())
    };
    let pieces = allowance.map(
        Pieces::new(Lines::open(file, options, allowance)?, None, 1, allowance.record_bytes),
        parse,
    );
    Ok(pieces.flat_map(|batches| match batches {
        Ok(batches) => batches.into_iter().map(|batch| Ok(batch?)).collect(),
        Err(error) => vec![Err(error)],
    }))
}
