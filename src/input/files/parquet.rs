//! Parquet files, with what their footers say of geometries and pandas indexes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, plan_datafusion_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore};
use parquet::basic::LogicalType;
use parquet::file::metadata::FileMetaData;
use pknn_udfs::geometry::{is_marked, mark_geometry};
use pknn_udfs::mark_added;
use serde_json::{Value, json};

use super::FileTable;
use super::merge::merge;

const FOOTERS_AT_ONCE: usize = 32;
/// GeoParquet's and Parquet's default.
const DEGREES: &str = "OGC:CRS84";

fn format(session: &dyn Session) -> ParquetFormat {
    ParquetFormat::new().with_options(session.default_table_options().parquet)
}

/// The files' columns and rows. Reads each footer apart, so that an error can name its file.
pub(super) async fn describe(
    session: &dyn Session,
    store: &Arc<dyn ObjectStore>,
    objects: &[ObjectMeta],
) -> Result<(Schema, usize)> {
    let reads = objects.iter().map(|object| async move {
        describe_one(session, store, object).await.map_err(|error| {
            let why = error.find_root().message();
            plan_datafusion_err!("/{} is not a sound Parquet file ({why}).", object.location)
        })
    });
    let reads = futures::stream::iter(reads.collect::<Vec<_>>()).buffered(FOOTERS_AT_ONCE);
    let (schemas, rows): (Vec<Schema>, Vec<usize>) = reads.try_collect().await?;
    // An empty part may have types that its writer had to guess.
    let total = rows.iter().sum();
    let files = objects.iter().zip(schemas).zip(rows).filter(|&(_, rows)| rows > 0 || total == 0);
    Ok((merge(files.map(|(file, _)| file))?, total))
}

async fn describe_one(
    session: &dyn Session,
    store: &Arc<dyn ObjectStore>,
    object: &ObjectMeta,
) -> Result<(Schema, usize)> {
    let schema = format(session).infer_schema(session, store, std::slice::from_ref(object)).await?;
    let cache = session.runtime_env().cache_manager.get_file_metadata_cache();
    let reader = DFParquetMetadata::new(&**store, object).with_file_metadata_cache(Some(cache));
    let (footer, stored) = (reader.fetch_metadata().await?, reader.fetch_schema().await?);
    let footer = footer.file_metadata();
    let fields = schema
        .fields()
        .iter()
        .zip(stored.fields())
        .zip(footer.schema_descr().root_schema().get_fields());
    let fields = fields.map(|((field, stored), column)| {
        let edges = match column.get_basic_info().logical_type_ref() {
            Some(LogicalType::Geometry(it)) => (&it.crs, "planar"),
            Some(LogicalType::Geography(it)) => (&it.crs, "spherical"),
            _ if is_marked(stored) => {
                return Field::clone(field).with_metadata(stored.metadata().clone());
            }
            _ => return Field::clone(field),
        };
        mark(Field::clone(field), "wkb", edges.0.as_deref().unwrap_or(DEGREES).into(), edges.1)
    });
    let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), key_values(footer));
    Ok((with_marks(&schema), footer.num_rows().max(0) as usize))
}

fn key_values(footer: &FileMetaData) -> HashMap<String, String> {
    let pairs = footer.key_value_metadata().into_iter().flatten();
    pairs.filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?))).collect()
}

fn mark(field: Field, encoding: &str, crs: Value, edges: &str) -> Field {
    let details =
        if edges == "planar" { json!({"crs": crs}) } else { json!({"crs": crs, "edges": edges}) };
    mark_geometry(field, encoding, details.to_string())
}

/// Moves what GeoParquet and pandas say of the whole table onto its columns, where it survives a subquery.
pub(super) fn with_marks(schema: &Schema) -> Schema {
    let read = |key| {
        schema
            .metadata()
            .get(key)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or(Value::Null)
    };
    let (geo, pandas) = (read("geo"), read("pandas"));
    let fields = schema.fields().iter().map(|field| {
        let (field, column) = (Field::clone(field), &geo["columns"][field.name()]);
        let is_index = pandas["index_columns"]
            .as_array()
            .is_some_and(|names| names.iter().any(|name| name == field.name()));
        match column["encoding"].as_str() {
            Some(encoding) if !is_marked(&field) => {
                let crs = column.get("crs").cloned().unwrap_or(DEGREES.into());
                mark(field, encoding, crs, column["edges"].as_str().unwrap_or("planar"))
            }
            _ if is_index => mark_added(field),
            _ => field,
        }
    });
    Schema::new(fields.collect::<Vec<_>>())
}

pub(super) async fn scan(
    table: &FileTable,
    session: &dyn Session,
    projection: Option<&Vec<usize>>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let format = format(session);
    let statistics = Statistics::new_unknown(table.schema.table_schema())
        .with_num_rows(Precision::Inexact(table.rows));
    let config = FileScanConfigBuilder::new(
        table.url.object_store(),
        format.file_source(table.schema.clone()),
    )
    .with_file_group(FileGroup::new(table.files.clone()))
    .with_statistics(statistics)
    .with_projection_indices(projection.cloned())?
    .build();
    format.create_physical_plan(session, config).await
}
