//! A quoted path as a table: a file, a folder, `name=value` folders or a glob.

mod bytes;
mod column_types;
mod delimited;
mod formats;
mod listing;
mod merge;
mod parquet;
mod records;
mod streamed;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::provider_as_source;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::{Input, TextOptions};

use self::formats::Format;
use self::listing::{folder_keys, list_files, parse_path};
use self::streamed::Streamed;

/// The files are listed once and sorted, so that every scan numbers the rows alike.
#[derive(Clone, Debug)]
pub(crate) struct FileTable {
    url: ListingTableUrl,
    files: Vec<PartitionedFile>,
    schema: TableSchema,
    /// Only Parquet says beforehand.
    rows: usize,
    /// None for Parquet, which DataFusion scans.
    streamed: Option<Arc<Streamed>>,
}

impl FileTable {
    /// An error starts with `prefix`.
    pub async fn open(
        session: &dyn Session,
        prefix: &str,
        path: &str,
        options: &TextOptions,
    ) -> Result<Self> {
        Self::try_open(session, path, options).await.map_err(|error| {
            plan_datafusion_err!("{prefix}cannot read '{path}': {}", error.find_root().message())
        })
    }

    async fn try_open(session: &dyn Session, path: &str, options: &TextOptions) -> Result<Self> {
        let url = parse_path(path)?;
        let store = session.runtime_env().object_store(&url)?;
        let (objects, format) = list_files(&store, &url).await?;
        let (file_schema, rows, streamed) = if format == Format::Parquet {
            let (schema, rows) = parquet::describe(session, &store, &objects).await?;
            (schema, rows, None)
        } else {
            let (streamed, schema) = Streamed::describe(store, format, &objects, options).await?;
            (schema, 0, Some(Arc::new(streamed)))
        };

        // A column that the files hold themselves wins over a folder of its name.
        let keys_of = |object: &_| {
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
        let schema = TableSchema::builder(Arc::new(file_schema))
            .with_table_partition_cols(folder_fields.collect::<Vec<_>>())
            .build();
        Ok(Self { url, files, schema, rows, streamed })
    }

    pub fn into_input(self, path: &str) -> Result<Input> {
        let folders = self.schema.table_partition_cols().iter().map(|field| field.name().clone());
        let (folder_columns, source) = (folders.collect(), provider_as_source(Arc::new(self)));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(path), source, None)?.build()?;
        Ok(Input { plan, path: Some(path.into()), folder_columns, clues: Default::default() })
    }

    pub fn is_text(&self) -> bool {
        self.streamed.is_some()
    }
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
        match &self.streamed {
            Some(streamed) => streamed.scan(self, projection, session.config().target_partitions()),
            None => parquet::scan(self, session, projection).await,
        }
    }
}
