//! A quoted path as a table: a file, a folder, `name=value` folders or a glob.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::provider_as_source;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use pknn_udfs::Input;

/// What Hive and Spark call the folder of rows whose key is NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
const FOOTERS_AT_ONCE: usize = 32;

/// The files are listed once and sorted, so that every scan numbers the rows alike.
#[derive(Clone, Debug)]
pub(crate) struct FileTable {
    url: ListingTableUrl,
    format: Arc<dyn FileFormat>,
    files: Vec<PartitionedFile>,
    schema: TableSchema,
}

impl FileTable {
    pub async fn open(session: &dyn Session, function: &str, path: &str) -> Result<Self> {
        Self::try_open(session, path).await.map_err(|error| {
            plan_datafusion_err!(
                "{function}: cannot read '{path}': {}",
                error.find_root().message()
            )
        })
    }

    async fn try_open(session: &dyn Session, path: &str) -> Result<Self> {
        if path.is_empty() {
            return plan_err!("the path is empty.");
        }
        let url = ListingTableUrl::parse(path)?;
        let store = session.runtime_env().object_store(&url)?;
        let objects = list_files(&store, &url).await?;
        let options = session.default_table_options().parquet;
        let format: Arc<dyn FileFormat> = Arc::new(ParquetFormat::new().with_options(options));
        let file_schema = merged_schema(session, &store, &format, &objects).await?;

        // A column that the files hold themselves wins over a folder of its name.
        let keys_of = |object: &ObjectMeta| {
            let mut keys = folder_keys(&url, object);
            keys.retain(|(name, _)| file_schema.field_with_name(name).is_err());
            keys.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()
        };
        let (names, _) = keys_of(&objects[0]);
        let mut files = Vec::new();
        for object in objects {
            let (own_names, values) = keys_of(&object);
            if own_names != names {
                return plan_err!(
                    "/{} is in folders named {own_names:?}, but other files in {names:?}.",
                    object.location
                );
            }
            files.push(PartitionedFile::from(object).with_partition_values(values));
        }
        let folder_fields =
            names.into_iter().map(|name| Arc::new(Field::new(name, DataType::Utf8, true)));
        let schema = TableSchema::builder(file_schema)
            .with_table_partition_cols(folder_fields.collect::<Vec<_>>())
            .build();
        Ok(Self { url, format, files, schema })
    }

    pub fn into_input(self, path: &str) -> Result<Input> {
        let folders = self.schema.table_partition_cols().iter().map(|field| field.name().clone());
        let (folder_columns, source) = (folders.collect(), provider_as_source(Arc::new(self)));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(path), source, None)?.build()?;
        Ok(Input { plan, path: Some(path.into()), folder_columns })
    }
}

/// The data files at `url`, sorted. Below a folder, names that start with `_` or `.` are a
/// writer's bookkeeping.
async fn list_files(
    store: &Arc<dyn ObjectStore>,
    url: &ListingTableUrl,
) -> Result<Vec<ObjectMeta>> {
    if !url.is_collection() {
        match store.head(url.prefix()).await {
            Ok(object) if object.size == 0 => return plan_err!("the file is empty."),
            Ok(object) => return Ok(vec![object]),
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut objects: Vec<ObjectMeta> = store.list(Some(url.prefix())).try_collect().await?;
    objects.retain(|object| {
        let parts: Vec<_> = url.strip_prefix(&object.location).into_iter().flatten().collect();
        let is_hidden =
            parts.iter().any(|part| part.starts_with(['_', '.']) && !part.contains('='));
        let is_wanted = match url.get_glob() {
            Some(glob) => glob.matches_with(
                &parts.join("/"),
                glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() },
            ),
            None => object.location.extension().is_none_or(is_parquet_extension),
        };
        is_wanted && !is_hidden && object.size > 0
    });
    if objects.is_empty() {
        return plan_err!("no such file, and no Parquet file matches it or lies below it.");
    }
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(objects)
}

fn is_parquet_extension(extension: &str) -> bool {
    ["parquet", "parq", "pq"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Reads each footer apart, so that an error can name its file.
async fn merged_schema(
    session: &dyn Session,
    store: &Arc<dyn ObjectStore>,
    format: &Arc<dyn FileFormat>,
    objects: &[ObjectMeta],
) -> Result<SchemaRef> {
    let reads = objects.iter().map(|object| async move {
        let schema = format.infer_schema(session, store, std::slice::from_ref(object)).await;
        schema.map(Arc::unwrap_or_clone).map_err(|error| {
            plan_datafusion_err!(
                "/{} is not a sound Parquet file ({}).",
                object.location,
                error.find_root().message()
            )
        })
    });
    let reads: Vec<_> = reads.collect();
    let schemas: Vec<Schema> =
        futures::stream::iter(reads).buffered(FOOTERS_AT_ONCE).try_collect().await?;
    Ok(Arc::new(Schema::try_merge(schemas)?))
}

/// The `name=value` folders between `url` and the file.
fn folder_keys(url: &ListingTableUrl, object: &ObjectMeta) -> Vec<(String, ScalarValue)> {
    let mut parts: Vec<_> = url.strip_prefix(&object.location).into_iter().flatten().collect();
    parts.pop();
    let keys = parts.into_iter().filter_map(|folder| folder.split_once('='));
    keys.map(|(name, value)| {
        let text = percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
        (name.to_owned(), ScalarValue::Utf8((value != NULL_FOLDER).then_some(text)))
    })
    .collect()
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let config = FileScanConfigBuilder::new(
            self.url.object_store(),
            self.format.file_source(self.schema.clone()),
        )
        .with_file_group(FileGroup::new(self.files.clone()))
        .with_projection_indices(projection.cloned())?
        .build();
        self.format.create_physical_plan(session, config).await
    }
}
