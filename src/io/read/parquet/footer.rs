//! A Parquet file's footer, and the columns that it describes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use datafusion::catalog::Session;
use datafusion::common::{Result, config_err, plan_err};
use datafusion::config::ParquetOptions;
use datafusion::datasource::physical_plan::parquet::{
    CachedParquetMetaData, Int96Coercer, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::execution::cache::cache_manager::{CachedFileMetadataEntry, FileMetadataCache};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use parquet::arrow::async_reader::MetadataFetch;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use pknn_udfs::geometry::is_marked;

use crate::io::read::foreign::{TELLING_BYTES, identify};
use crate::io::read::marks::{RangeIndex, geometry, parquet_crs, with_marks};
use crate::io::read::stored::{StoredFile, blame, is_same_version};

impl MetadataFetch for &StoredFile {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.range(range).map_err(|error| ParquetError::External(error.into())).boxed()
    }
}

/// DataFusion's own reader trusts the footer's length, and its cache a file's size and time.
pub(super) async fn fetch(
    file: &StoredFile,
    cache: &FileMetadataCache,
    options: &ParquetOptions,
) -> Result<Arc<ParquetMetaData>, ParquetError> {
    if let Some(entry) = cache.get(file.path()).filter(|it| is_same_version(&it.meta, &file.meta))
        && let Some(cached) = entry.file_metadata.as_any().downcast_ref::<CachedParquetMetaData>()
    {
        return Ok(cached.parquet_metadata().clone());
    }
    let reader = ParquetMetaDataReader::new().with_prefetch_hint(options.metadata_size_hint);
    let footer = Arc::new(reader.load_and_finish(file, file.meta.size).await?);
    let cached = Arc::new(CachedParquetMetaData::new(footer.clone()));
    cache.put(file.path(), CachedFileMetadataEntry::new(file.meta.clone(), cached));
    Ok(footer)
}

pub(super) fn rows(footer: &ParquetMetaData) -> usize {
    footer.row_groups().iter().map(|group| group.num_rows().max(0) as usize).sum()
}

/// The columns as they are decoded, with the table's metadata.
pub(super) fn stored_schema(footer: &ParquetMetaData, options: &ParquetOptions) -> Result<Schema> {
    let (columns, pairs) =
        (footer.file_metadata().schema_descr(), footer.file_metadata().key_value_metadata());
    let schema = parquet_to_arrow_schema(columns, pairs)?;
    let unit = match options.coerce_int96.as_deref().map(str::to_lowercase).as_deref() {
        None => return Ok(schema),
        Some("ns") => TimeUnit::Nanosecond,
        Some("us") => TimeUnit::Microsecond,
        Some("ms") => TimeUnit::Millisecond,
        Some("s") => TimeUnit::Second,
        Some(other) => {
            return config_err!("coerce_int96 is '{other}', not 'ns', 'us', 'ms' or 's'.");
        }
    };
    let zone = options.coerce_int96_tz.as_deref().map(Arc::from);
    Ok(Int96Coercer::new(columns, &schema, &unit).with_timezone(zone).coerce().unwrap_or(schema))
}

pub(super) fn range_index(footer: &ParquetMetaData, stored: &Schema) -> Option<RangeIndex> {
    RangeIndex::of(stored).filter(|index| index.rows == rows(footer))
}

/// The file's columns, rows and [`widths`]. An error names the file.
pub(in crate::io::read) async fn describe(
    session: &dyn Session,
    file: &StoredFile,
) -> Result<(Schema, usize, Vec<Option<u32>>)> {
    let (path, options) = (file.path(), session.default_table_options().parquet.global);
    let cache = session.runtime_env().cache_manager.get_file_metadata_cache();
    let why = match fetch(file, &*cache, &options).await {
        Ok(footer) => match columns(&footer, &options) {
            Ok(schema) => {
                let widths = widths(&footer, &schema);
                return Ok((schema, rows(&footer), widths));
            }
            Err(error) => error.find_root().message().into_owned(),
        },
        Err(error) => error.to_string(),
    };
    // If the store is at fault, this fails too.
    match file.range(0..TELLING_BYTES.min(file.meta.size)).await.map(|start| identify(&start)) {
        Ok(Some(kind)) => plan_err!("/{path} is not Parquet, but {kind}"),
        Ok(None) => plan_err!("/{path} is not a sound Parquet file ({why})."),
        Err(error) => Err(blame(path, &error)),
    }
}

/// For each column, about the bytes that a row takes once it is decoded, in its widest row group.
pub(super) fn widths(footer: &ParquetMetaData, schema: &Schema) -> Vec<Option<u32>> {
    /// A number, or a view of a text.
    const BYTES_PER_VALUE: i64 = 16;
    let (leaves, columns) = (footer.file_metadata().schema_descr(), schema.fields().len());
    let mut widest = vec![Some(0); columns];
    for group in footer.row_groups().iter().filter(|group| group.num_rows() > 0) {
        let mut sizes = vec![Some(0_i64); columns];
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let at = leaves.get_column_root_idx(leaf);
            let (Some(size), Some(field)) = (sizes.get_mut(at), schema.fields().get(at)) else {
                continue;
            };
            let is_shared = matches!(field.data_type(), DataType::Utf8View | DataType::BinaryView);
            let text = match chunk.column_type() {
                Type::BYTE_ARRAY if is_shared || chunk.dictionary_page_offset().is_none() => {
                    chunk.unencoded_byte_array_data_bytes().or(Some(chunk.uncompressed_size()))
                }
                Type::BYTE_ARRAY => chunk.unencoded_byte_array_data_bytes(),
                Type::FIXED_LEN_BYTE_ARRAY => {
                    chunk.num_values().checked_mul(chunk.column_descr().type_length().into())
                }
                _ => Some(0),
            };
            let more = || chunk.num_values().checked_mul(BYTES_PER_VALUE)?.checked_add(text?);
            *size = size.and_then(|size| size.checked_add(more()?));
        }
        for (widest, size) in widest.iter_mut().zip(sizes) {
            let width = size.and_then(|size| u32::try_from(size / group.num_rows()).ok());
            *widest = widest.zip(width).map(|(widest, width)| width.max(widest));
        }
    }
    widest
}

fn columns(footer: &ParquetMetaData, options: &ParquetOptions) -> Result<Schema> {
    let stored = stored_schema(footer, options)?;
    let mut read = stored.clone();
    if options.binary_as_string {
        read = transform_binary_to_string(&read);
    }
    if options.schema_force_view_types {
        read = transform_schema_to_view(&read);
    }
    let columns = footer.file_metadata().schema_descr().root_schema().get_fields();
    let logical_types: HashMap<_, _> =
        columns.iter().map(|it| (it.name(), it.get_basic_info().logical_type_ref())).collect();
    let stored_metadata = stored.metadata();
    let fields = read.fields().iter().zip(stored.fields()).map(|(field, stored)| {
        let field = Field::clone(field);
        let (crs, edges) = match logical_types.get(field.name().as_str()).copied().flatten() {
            Some(LogicalType::Geometry(it)) => (&it.crs, "planar"),
            Some(LogicalType::Geography(it)) => (&it.crs, "spherical"),
            // An extension type may insist on its own storage.
            _ if field.extension_type_name().is_some() && !is_marked(&field) => {
                return Field::clone(stored);
            }
            _ => return field,
        };
        geometry(field, "wkb", parquet_crs(crs.as_deref(), stored_metadata), edges)
    });
    let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), stored_metadata.clone());
    Ok(with_marks(&schema, range_index(footer, &stored)))
}
