//! The formats that `COPY` writes, as DataFusion's planner must know them.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{GetExt, Result, plan_err};
use datafusion::datasource::file_format::arrow::ArrowFormatFactory;
use datafusion::datasource::file_format::csv::CsvFormatFactory;
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::parquet::{ParquetFormat, ParquetFormatFactory};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;

use crate::io::endings::{self, Format, split};

impl Format {
    /// Of the file `name`, for which DataFusion chose `factory` by `STORED AS` or the last ending.
    pub fn choose(factory: &dyn FileFormatFactory, name: &str) -> Result<Self> {
        match (Self::named(&factory.get_ext()), Self::named(split(name).0)) {
            (Some(Self::Csv), Some(Self::Tsv)) => Ok(Self::Tsv),
            (Some(Self::Arrow), Some(Self::ArrowStream)) => Ok(Self::ArrowStream),
            (Some(format), _) | (None, Some(format)) => Ok(format),
            (None, None) => {
                plan_err!("'{name}' names no format. Use an ending such as .csv.gz, or STORED AS.")
            }
        }
    }

    pub fn factory(self) -> Arc<dyn FileFormatFactory> {
        match self {
            Self::Parquet => Arc::new(ParquetFormatFactory::new()),
            Self::Csv | Self::Tsv => Arc::new(CsvFormatFactory::new()),
            Self::Json => Arc::new(JsonFormatFactory::new()),
            Self::Arrow | Self::ArrowStream => Arc::new(ArrowFormatFactory::new()),
        }
    }
}

/// False of a format that the host brought.
pub(crate) fn is_known(factory: &dyn FileFormatFactory) -> bool {
    factory.is::<Ending>()
        || factory.is::<ParquetFormatFactory>()
        || factory.is::<CsvFormatFactory>()
        || factory.is::<JsonFormatFactory>()
        || factory.is::<ArrowFormatFactory>()
}

/// Gets an ending past DataFusion's SQL planner, which refuses one that has no factory.
#[derive(Debug)]
pub(super) struct Ending(&'static str);

impl GetExt for Ending {
    fn get_ext(&self) -> String {
        self.0.into()
    }
}

impl FileFormatFactory for Ending {
    fn create(&self, _: &dyn Session, _: &HashMap<String, String>) -> Result<Arc<dyn FileFormat>> {
        plan_err!("'{}' is a format only for COPY.", self.0)
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(ParquetFormat::new())
    }
}

pub(crate) fn register_endings(state: &mut SessionState) -> Result<()> {
    for ending in endings::all() {
        if state.get_file_format_factory(ending).is_none() {
            state.register_file_format(Arc::new(Ending(ending)), false)?;
        }
    }
    Ok(())
}

/// For a folder that names no format. DataFusion has no hook for this, so only a caller that
/// parses the statement itself can offer it.
pub(crate) fn default_to_parquet(statement: &mut Statement) {
    let copy = match statement {
        Statement::CopyTo(copy) => copy,
        Statement::Explain(explain) => return default_to_parquet(&mut explain.statement),
        _ => return,
    };
    let is_folder = copy.target.ends_with('/') || !copy.partitioned_by.is_empty();
    let name = copy.target.trim_end_matches('/').rsplit('/').next().unwrap_or("");
    let (ending, compression) = split(name);
    if is_folder && Format::named(ending).is_none() && compression.is_none() {
        copy.stored_as.get_or_insert_with(|| "PARQUET".into());
    }
}
