//! The target of a `COPY`, as a table. An insert into it plans a staged write.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{FileOutputMode, FileSinkConfig};
use datafusion::logical_expr::dml::{CopyTo, InsertOp};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::empty::EmptyExec;
use url::Url;

use super::commit::CommitExec;
use super::existing::{Mode, Policy};
use super::hive;
use super::sinks::Encoding;
use crate::common::{Plan, state_of};
use crate::io::table_metadata::take_marks;

#[derive(Debug)]
pub(crate) struct Target {
    name: String,
    factory: Arc<dyn FileFormatFactory>,
    options: HashMap<String, String>,
    schema: SchemaRef,
    partition_by: Vec<String>,
    depth: usize,
}

#[async_trait]
impl TableProvider for Target {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        internal_err!("the target of a COPY is not read")
    }

    async fn insert_into(&self, session: &dyn Session, input: Plan, _: InsertOp) -> Result<Plan> {
        let mut options = self.options.clone();
        let config = self.sink_config(session, &input, &mut options)?;
        let is_folder = config.file_output_mode == FileOutputMode::Directory;
        let mode = match options.remove("format.mode").map(|it| it.to_lowercase()).as_deref() {
            None if self.is_from_dataframe(session) => Mode::Append,
            None => Mode::Refuse,
            Some("overwrite") => Mode::Overwrite,
            Some("append") if is_folder => Mode::Append,
            Some("append") => {
                return plan_err!(
                    "cannot append to the file '{}'. Write to a folder, whose name ends in '/'.",
                    self.name
                );
            }
            Some(other) => return plan_err!("mode is 'overwrite' or 'append', not '{other}'."),
        };
        // A DataFrame's factory has its options already, and takes no more.
        let name = config.table_paths[0].prefix().filename();
        let name = name.filter(|_| !self.is_from_dataframe(session)).unwrap_or("");
        let encoding = Encoding::new(session, &self.factory, name, options)?;

        let whole_rows = FileSinkConfig { table_partition_cols: Vec::new(), ..config.clone() };
        let no_rows = Arc::new(EmptyExec::new(config.output_schema.clone()));
        let blank = encoding.plan(session, no_rows, whole_rows).await?;
        let sink = encoding.plan(session, input, config).await?;
        let policy = Policy { mode, depth: self.depth };
        Ok(Arc::new(CommitExec::new(sink, policy, Some(blank))))
    }
}

impl Target {
    /// The first `depth` of its partition columns say what the statement replaces.
    pub fn new(copy: &CopyTo, factory: Arc<dyn FileFormatFactory>, depth: usize) -> Self {
        Self {
            name: copy.output_url.clone(),
            factory,
            options: copy.options.clone(),
            schema: copy.input.schema().inner().clone(),
            partition_by: copy.partition_by.clone(),
            depth,
        }
    }

    /// `DataFrame::write_parquet` and its kin promise to append, and cannot name a mode. They
    /// make a factory of their own, where SQL takes the session's.
    fn is_from_dataframe(&self, session: &dyn Session) -> bool {
        state_of(session).is_ok_and(|state| {
            let registered = state.get_file_format_factory(&self.factory.get_ext());
            !registered.is_some_and(|registered| Arc::ptr_eq(&registered, &self.factory))
        })
    }

    /// Takes the options that are not the format's out of `options`.
    fn sink_config(
        &self,
        session: &dyn Session,
        input: &Plan,
        options: &mut HashMap<String, String>,
    ) -> Result<FileSinkConfig> {
        let mut flag = |key: &str| {
            let value = options.remove(key).map(|value| value.trim().parse::<bool>());
            value.transpose().map_err(|_| plan_datafusion_err!("'{key}' is true or false."))
        };
        let keeps_columns = flag("execution.keep_partition_by_columns")?
            .unwrap_or(session.config_options().execution.keep_partition_by_columns);
        let url = locate(&self.name)?;
        // Such as /dev/stdout, which has no ending.
        let exists_as_file = !url.is_collection()
            && url.scheme() == "file"
            && url.get_url().to_file_path().is_ok_and(|it| it.exists() && !it.is_dir());
        let is_file = self.partition_by.is_empty()
            && flag("single_file_output")?
                .unwrap_or(exists_as_file || FileOutputMode::Automatic.single_file_output(&url));
        options.remove("single_file_output");

        let schema = self.written_schema(&input.schema());
        Ok(FileSinkConfig {
            original_url: self.name.clone(),
            object_store_url: url.object_store(),
            file_group: Default::default(),
            table_paths: vec![url],
            table_partition_cols: self.partition_columns(&schema, keeps_columns)?,
            output_schema: schema,
            insert_op: InsertOp::Append,
            keep_partition_by_columns: keeps_columns,
            file_extension: String::new(),
            file_output_mode: Some(is_file).into(),
        })
    }

    /// The types that arrive, with the statement's metadata, which optimisers may drop.
    fn written_schema(&self, arriving: &Schema) -> SchemaRef {
        let fields = self.schema.fields().iter().zip(arriving.fields()).map(|(planned, field)| {
            Field::clone(planned)
                .with_data_type(field.data_type().clone())
                .with_nullable(planned.is_nullable() || field.is_nullable())
        });
        let mut fields: Vec<_> = fields.collect();
        let mut metadata = take_marks(&mut fields);
        metadata.extend(self.schema.metadata().clone());
        Arc::new(Schema::new_with_metadata(fields, metadata))
    }

    fn partition_columns(
        &self,
        schema: &Schema,
        are_kept: bool,
    ) -> Result<Vec<(String, DataType)>> {
        let mut columns = Vec::new();
        for name in &self.partition_by {
            let data_type = schema.field_with_name(name)?.data_type();
            if !hive::can_name_folders(data_type) {
                return plan_err!("'{name}' cannot name folders: its type is {data_type}.");
            }
            if columns.iter().any(|(known, _)| known == name) {
                return plan_err!("PARTITIONED BY names '{name}' twice.");
            }
            columns.push((name.clone(), data_type.clone()));
        }
        if !are_kept && !columns.is_empty() && columns.len() == schema.fields().len() {
            return plan_err!("PARTITIONED BY leaves no column for the files. Select another.");
        }
        Ok(columns)
    }
}

/// Takes the name as it stands. DataFusion would cut `report [1]/` off at the pattern and `a#1/`
/// at the fragment, and so write to another folder.
fn locate(name: &str) -> Result<ListingTableUrl> {
    if name.contains("://") || name.starts_with("file:/") {
        return ListingTableUrl::parse(name.replace('#', "%23").replace('?', "%3F"));
    }
    let is_folder = name.ends_with(std::path::is_separator) || Path::new(name).is_dir();
    let url = std::path::absolute(name).ok().and_then(|path| match is_folder {
        true => Url::from_directory_path(path).ok(),
        false => Url::from_file_path(path).ok(),
    });
    ListingTableUrl::parse(url.ok_or_else(|| plan_datafusion_err!("'{name}' is not a path."))?)
}
