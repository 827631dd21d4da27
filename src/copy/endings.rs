//! The format and compression that a file's name asks for.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{GetExt, Result, plan_err};
use datafusion::datasource::file_format::arrow::ArrowFormatFactory;
use datafusion::datasource::file_format::csv::CsvFormatFactory;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType as Compression;
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::parquet::{ParquetFormat, ParquetFormatFactory};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Parquet,
    Csv,
    Tsv,
    Json,
    Arrow,
    ArrowStream,
}

const FORMATS: [(&str, Format); 13] = [
    ("parquet", Format::Parquet),
    ("parq", Format::Parquet),
    ("pq", Format::Parquet),
    ("geoparquet", Format::Parquet),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("json", Format::Json),
    ("jsonl", Format::Json),
    ("ndjson", Format::Json),
    ("arrow", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
    ("arrows", Format::ArrowStream),
];
/// These count only on a file that the user names. In a folder they may be anything.
const VAGUE_FORMATS: [(&str, Format); 3] =
    [("txt", Format::Csv), ("dat", Format::Csv), ("tab", Format::Tsv)];
const COMPRESSIONS: [(&str, Compression); 6] = [
    ("gz", Compression::GZIP),
    ("gzip", Compression::GZIP),
    ("bz2", Compression::BZIP2),
    ("xz", Compression::XZ),
    ("zst", Compression::ZSTD),
    ("zstd", Compression::ZSTD),
];

fn look_up<T: Copy>(table: &[(&str, T)], ending: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(ending)).map(|&(_, value)| value)
}

/// The ending of a name, before any that is a compression's.
pub(super) fn split(name: &str) -> (&str, Option<Compression>) {
    let mut endings = name.split_once('.').map_or("", |(_, endings)| endings).rsplit('.');
    let last = endings.next().unwrap_or("");
    match look_up(&COMPRESSIONS, last) {
        None => (last, None),
        compression => (endings.next().unwrap_or(""), compression),
    }
}

pub(super) fn is_data_ending(ending: &str) -> bool {
    look_up(&FORMATS, ending).is_some()
}

impl Format {
    fn of_ending(ending: &str) -> Option<Self> {
        look_up(&FORMATS, ending).or_else(|| look_up(&VAGUE_FORMATS, ending))
    }

    /// Of the file `name`, for which DataFusion chose `factory` by `STORED AS` or the last ending.
    pub fn choose(factory: &dyn FileFormatFactory, name: &str) -> Result<Self> {
        match (Self::of_ending(&factory.get_ext()), Self::of_ending(split(name).0)) {
            (Some(Self::Csv), Some(Self::Tsv)) => Ok(Self::Tsv),
            (Some(Self::Arrow), Some(Self::ArrowStream)) => Ok(Self::ArrowStream),
            (Some(format), _) | (None, Some(format)) => Ok(format),
            (None, None) => {
                plan_err!("'{name}' names no format. Use an ending such as .csv.gz, or STORED AS.")
            }
        }
    }

    /// For the files of a folder.
    pub fn ending(self, compression: Compression) -> String {
        let format = FORMATS.iter().find(|(_, it)| *it == self).map_or("", |(ending, _)| ending);
        format!("{format}{}", compression.get_ext())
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
pub(super) fn is_known(factory: &dyn FileFormatFactory) -> bool {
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
    let formats = FORMATS.iter().chain(&VAGUE_FORMATS).map(|&(ending, _)| ending);
    for ending in formats.chain(COMPRESSIONS.map(|(ending, _)| ending)) {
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
    if is_folder && Format::of_ending(ending).is_none() && compression.is_none() {
        copy.stored_as.get_or_insert_with(|| "PARQUET".into());
    }
}
