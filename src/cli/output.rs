//! Prints a result as it streams.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::FieldRef;
use arrow::json::writer::{EncoderOptions, JsonArray, make_encoder};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use indicatif::HumanCount;

use super::flags::Format;
use super::meter::aside;
use crate::standalone::{NonFiniteAsText, batch_bytes, with_geometries_as_text};

/// A table's columns are as wide as their widest value, so a longer result is printed as several.
const ROWS_PER_TABLE: usize = 100_000;
/// Of its values. Their text takes many times as much.
const BYTES_PER_TABLE: usize = 4 << 20;

pub(super) async fn print(mut batches: SendableRecordBatchStream, format: Format) -> Result<()> {
    if batches.schema().fields().is_empty() {
        while batches.try_next().await?.is_some() {}
        return Ok(());
    }
    let schema = with_geometries_as_text(RecordBatch::new_empty(batches.schema()))?.schema();
    let batches = Box::pin(RecordBatchStreamAdapter::new(
        schema,
        batches.map(|batch| with_geometries_as_text(batch?)),
    ));
    match format {
        Format::Table => print_tables(batches).await,
        Format::Csv => print_csv(batches).await,
        Format::Json => print_json(batches).await,
    }
}

/// Arrow's writers fill a buffer, so that a failure to print stays an `io::Error`.
pub(super) fn flush(text: &mut Vec<u8>) -> Result<()> {
    let mut stdout = io::stdout();
    let mut print = || stdout.write_all(text).and_then(|()| stdout.flush());
    let printed = if io::stdout().is_terminal() { aside(print) } else { print() };
    text.clear();
    printed.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => DataFusionError::External(Box::new(ClosedPipe)),
        _ => error.into(),
    })
}

/// The reader of standard output, such as `head`, has had enough. Any other broken pipe is a failure.
#[derive(Debug)]
pub(super) struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "standard output is closed")
    }
}

impl std::error::Error for ClosedPipe {}

/// Prints the first `most` rows, and then how many there are.
pub(super) async fn print_start(
    mut batches: SendableRecordBatchStream,
    format: Format,
    most: usize,
) -> Result<()> {
    let (mut start, mut rows) = (Vec::new(), 0);
    while let Some(batch) = batches.try_next().await? {
        start.extend((rows < most).then(|| batch.slice(0, batch.num_rows().min(most - rows))));
        rows += batch.num_rows();
    }
    print(Box::pin(MemoryStream::try_new(start, batches.schema(), None)?), format).await?;
    if rows > most {
        let rows = HumanCount(rows as u64);
        flush(
            &mut format!("{most} of {rows} rows. For more, use --max-rows, a pipe or COPY.\n")
                .into_bytes(),
        )?;
    }
    Ok(())
}

async fn print_tables(mut batches: SendableRecordBatchStream) -> Result<()> {
    let print = |page: &[RecordBatch]| {
        let table =
            pretty_format_batches_with_options(page, &FormatOptions::new().with_null("NULL"))?;
        flush(&mut format!("{table}\n").into_bytes())
    };
    let (mut page, mut rows, mut bytes) = (vec![RecordBatch::new_empty(batches.schema())], 0, 0);
    while let Some(batch) = batches.try_next().await? {
        if rows >= ROWS_PER_TABLE || bytes >= BYTES_PER_TABLE {
            print(&std::mem::take(&mut page))?;
            (rows, bytes) = (0, 0);
        }
        rows += batch.num_rows();
        bytes += batch_bytes(&batch);
        page.push(batch);
    }
    print(&page)
}

async fn print_csv(mut batches: SendableRecordBatchStream) -> Result<()> {
    let print = |batch: &RecordBatch, header: bool| {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns =
            columns.map(|(field, column)| Ok((field.name(), nested_as_json(field, column)?)));
        let batch = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
        let mut text = Vec::new();
        arrow::csv::WriterBuilder::new().with_header(header).build(&mut text).write(&batch)?;
        flush(&mut text)
    };
    // The header waits for the first rows, so that a failed query prints nothing.
    let first = batches.try_next().await?;
    print(&first.clone().unwrap_or_else(|| RecordBatch::new_empty(batches.schema())), true)?;
    while first.is_some()
        && let Some(batch) = batches.try_next().await?
    {
        print(&batch, false)?;
    }
    Ok(())
}

fn nested_as_json(field: &FieldRef, column: &ArrayRef) -> Result<ArrayRef> {
    if !field.data_type().is_nested() {
        return Ok(column.clone());
    }
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NonFiniteAsText));
    let mut encoder = make_encoder(field, column, &options)?;
    let texts = (0..column.len()).map(|row| {
        (!encoder.is_null(row)).then(|| {
            let mut json = Vec::new();
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        })
    });
    Ok(Arc::new(texts.collect::<StringArray>()))
}

async fn print_json(mut batches: SendableRecordBatchStream) -> Result<()> {
    let mut writer = arrow::json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NonFiniteAsText))
        .build::<_, JsonArray>(Vec::new());
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
        flush(writer.get_mut())?;
    }
    writer.finish()?;
    writer.get_mut().push(b'\n');
    flush(writer.get_mut())
}
