//! JSON lines and Arrow, through Arrow's readers.

use std::collections::HashMap;
use std::io::{BufRead, Read, Seek};

use arrow::array::RecordBatchReader;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::error::Result;
use pknn_udfs::TextOptions;
use serde_json::Value;

use super::bytes::StoredFile;
use super::column_types::Evidence;

/// Reads every line, since any may change a column's type.
pub(super) fn describe_json(file: &StoredFile, options: &TextOptions) -> Result<Schema> {
    let mut evidence = HashMap::<String, (_, Evidence)>::new();
    let lines = (1 + options.skip_rows as u64..).zip(file.text(options)?.lines());
    let values = lines.filter(|(_, text)| !text.as_ref().is_ok_and(|it| it.trim().is_empty())).map(
        |(line, text)| {
            let refuse = |why: String| ArrowError::JsonError(format!("line {line} {why}"));
            let text = text.map_err(|error| {
                refuse(format!(
                    "cannot be read ({error}). If it is not UTF-8, pass encoding => ..."
                ))
            })?;
            let value = serde_json::from_str(&text).ok().filter(Value::is_object);
            let value = value.ok_or_else(|| {
                refuse(
                    "is not one JSON object. Save the file as JSON lines, with null for NaN."
                        .into(),
                )
            })?;
            for (name, value) in value.as_object().into_iter().flatten() {
                let cell = if value.is_number() { "0" } else { value.as_str().unwrap_or("") };
                let first_seen =
                    || ((line, text.find(&format!("\"{name}\""))), Evidence::default());
                evidence.entry(name.clone()).or_insert_with(first_seen).1.add(cell, line, false);
            }
            Ok(value)
        },
    );
    let schema = infer_json_schema_from_iterator(values)?;
    let mark = |field: &FieldRef| {
        let (first_seen, cells) = evidence.remove(field.name()).unwrap_or_default();
        (first_seen, cells.mark(Field::clone(field)))
    };
    let mut fields: Vec<_> = schema.fields().iter().map(mark).collect();
    // The parser sorts the keys, which would put latitude before longitude.
    fields.sort_by_key(|(first_seen, _)| *first_seen);
    Ok(Schema::new(fields.into_iter().map(|(_, field)| field).collect::<Vec<_>>()))
}

pub(super) fn read_json(
    file: &StoredFile,
    options: &TextOptions,
    wanted: SchemaRef,
    batch_size: usize,
) -> Result<impl RecordBatchReader + use<>> {
    let reader = ReaderBuilder::new(wanted).with_batch_size(batch_size).with_coerce_primitive(true);
    Ok(reader.build(file.text(options)?)?)
}

pub(super) fn read_arrow(file: &StoredFile) -> Result<Box<dyn RecordBatchReader>> {
    let (mut file, mut magic) = (file.seekable()?, [0; 6]);
    file.read_exact(&mut magic)?;
    file.rewind()?;
    Ok(match &magic {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(file, None)?),
        _ => Box::new(StreamReader::try_new_buffered(file, None)?),
    })
}
