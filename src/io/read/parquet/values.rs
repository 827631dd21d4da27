//! Finds the values that DataFusion would change as it reads them. Only columns whose types allow
//! that are read for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::listing::FileRange;
use futures::TryStreamExt;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::reader::Reader;
use crate::io::read::exact::{may_not_fit, widen};

const ROWS_AT_ONCE: usize = 1024;

/// Checks the `used` columns, in the row groups that start within `range`.
pub(super) async fn check_values(
    reader: &Reader,
    range: Option<&FileRange>,
    stored: &Schema,
    table: &Schema,
    used: &HashSet<String>,
) -> Result<()> {
    let is_ours = |group: &RowGroupMetaData| {
        let first = group.columns().first();
        let start = first.map(|it| it.dictionary_page_offset().unwrap_or(it.data_page_offset()));
        start.is_some_and(|start| range.is_none_or(|range| range.contains(start)))
    };
    let groups = reader.footer.row_groups();
    let ours: Vec<_> = (0..groups.len()).filter(|&at| is_ours(&groups[at])).collect();

    for leaf in nanosecond_int96s(reader, stored, used) {
        for &group in &ours {
            check_int96(reader, &groups[group], leaf).await?;
        }
    }
    let wanted = table.fields().iter().filter(|field| used.contains(field.name()));
    let wanted: HashMap<_, _> = wanted.map(|field| (field.name(), field)).collect();
    for (at, own) in stored.fields().iter().enumerate() {
        if let Some(wide) = wanted.get(own.name())
            && may_not_fit(own.data_type(), wide.data_type())
        {
            check_widening(reader, ours.clone(), stored, at, wide).await?;
        }
    }
    Ok(())
}

async fn check_widening(
    reader: &Reader,
    groups: Vec<usize>,
    stored: &Schema,
    column: usize,
    wide: &Field,
) -> Result<()> {
    let options = ArrowReaderOptions::new().with_schema(Arc::new(stored.clone()));
    let builder =
        ParquetRecordBatchStreamBuilder::new_with_options(reader.clone(), options).await?;
    let mask = ProjectionMask::roots(builder.parquet_schema(), [column]);
    let builder = builder.with_projection(mask).with_row_groups(groups);
    let mut batches = builder.with_batch_size(ROWS_AT_ONCE).build()?;
    while let Some(batch) = batches.try_next().await? {
        widen(batch.column(0), wide)?;
    }
    Ok(())
}

/// Their positions among the file's leaf columns.
fn nanosecond_int96s(reader: &Reader, stored: &Schema, used: &HashSet<String>) -> Vec<usize> {
    let (columns, mut found) = (reader.footer.file_metadata().schema_descr().columns(), Vec::new());
    stored.fields().filter_leaves(|leaf, field| {
        if matches!(field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _))
            && let Some(column) = columns.get(leaf).filter(|it| it.physical_type() == Type::INT96)
            && column.path().parts().first().is_some_and(|root| used.contains(root))
        {
            found.push(leaf);
        }
        false
    });
    found
}

async fn check_int96(reader: &Reader, group: &RowGroupMetaData, leaf: usize) -> Result<()> {
    let chunk = group.column(leaf);
    let (start, length) = chunk.byte_range();
    let bytes = Arc::new(reader.file.range(start..start + length).await?);
    let moved = (chunk.clone().into_builder())
        .set_data_page_offset(chunk.data_page_offset() - start as i64)
        .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|_| 0))
        .build()?;
    let pages = SerializedPageReader::new(bytes, &moved, group.num_rows() as usize, None)?;
    let mut column = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
    // No date wraps the count of seconds round, and a writer may round it either way.
    let has_wrapped = |it: &Int96| (it.to_nanos() / 1_000_000_000).abs_diff(it.to_seconds()) > 1;
    loop {
        let (mut depths, mut repeats, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (.., levels) = column.read_records(
            ROWS_AT_ONCE,
            Some(&mut depths),
            Some(&mut repeats),
            &mut values,
        )?;
        if values.iter().any(has_wrapped) {
            return exec_err!(
                "'{}' holds a time outside the years 1677 to 2262, which nanoseconds cannot count. To read it in microseconds, first run SET datafusion.execution.parquet.coerce_int96 = 'us'.",
                chunk.column_path().string()
            );
        }
        if levels == 0 {
            return Ok(());
        }
    }
}
