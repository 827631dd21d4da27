//! Arrow files and streams.

use std::io::{Read, Seek};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchReader};
use arrow::datatypes::Schema;
use arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::error::Result;

use super::marks::{RangeIndex, with_marks};
use super::stored::StoredFile;

fn open(file: &StoredFile) -> Result<Box<dyn RecordBatchReader>> {
    let (mut file, mut magic) = (file.seekable()?, [0; 6]);
    file.read_exact(&mut magic)?;
    file.rewind()?;
    Ok(match &magic {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(file, None)?),
        _ => Box::new(StreamReader::try_new_buffered(file, None)?),
    })
}

/// The file's columns, and its rows up to the first batch that has any, or all if an index needs it.
pub(super) fn describe(file: &StoredFile) -> Result<(Schema, usize)> {
    let batches = open(file)?;
    let (schema, mut rows) = (batches.schema(), 0);
    let index = RangeIndex::of(&schema);
    for batch in batches {
        rows += batch?.num_rows();
        if rows > 0 && index.is_none() {
            break;
        }
    }
    Ok((with_marks(&schema, index.filter(|it| it.rows == rows)), rows))
}

pub(super) fn read(file: &StoredFile) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let batches = open(file)?;
    let mut index = RangeIndex::of(&batches.schema());
    if let Some(rows) = index.as_ref().map(|index| index.rows)
        && describe(file)?.1 != rows
    {
        index = None;
    }
    let (schema, mut done) = (Arc::new(with_marks(&batches.schema(), index.clone())), 0);
    Ok(batches.map(move |batch| {
        let batch = batch?;
        let Some(index) = &index else { return Ok(batch) };
        let rows = done..done + batch.num_rows() as i64;
        done = rows.end;
        let ids = Int64Array::from_iter_values(rows.map(|row| index.start + row * index.step));
        let columns = batch.columns().iter().cloned().chain([Arc::new(ids) as _]);
        Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
    }))
}
