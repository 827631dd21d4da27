//! Which reader a file's name asks for.

use datafusion::datasource::file_format::file_compression_type::FileCompressionType as Compression;
use object_store::path::Path;

use crate::io::endings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Format {
    Parquet,
    Delimited,
    Json,
    Arrow,
    Npy,
}

/// These are only read, so writers do not know them.
const NPY: &str = "npy";
pub(super) const GEOJSON: [&str; 3] = ["geojson", "geojsonl", "geojsons"];

/// The ending of a file's name, before any that names its compression.
pub(super) fn extension(path: &Path) -> (Option<String>, Compression) {
    let name = path.filename().unwrap_or("");
    let (ending, compression) = endings::split(name);
    let ending = (!ending.is_empty() || name.ends_with('.')).then(|| ending.to_lowercase());
    (ending, compression.unwrap_or(Compression::UNCOMPRESSED))
}

impl Format {
    /// For a file that was found in a folder, and so may be no data at all.
    pub fn found(path: &Path) -> Option<Self> {
        let Some(ending) = extension(path).0 else { return Some(Self::Parquet) };
        if ending == NPY {
            Some(Self::Npy)
        } else if GEOJSON.contains(&&*ending) {
            Some(Self::Json)
        } else {
            endings::Format::found(&ending).map(Self::from)
        }
    }

    /// For a file that the user named.
    pub fn named(path: &Path) -> Self {
        let format = extension(path).0.and_then(|ending| endings::Format::named(&ending));
        format.map(Self::from).or_else(|| Self::found(path)).unwrap_or(Self::Parquet)
    }
}

impl From<endings::Format> for Format {
    fn from(format: endings::Format) -> Self {
        use endings::Format::*;
        match format {
            Parquet => Self::Parquet,
            Csv | Tsv => Self::Delimited,
            Json => Self::Json,
            Arrow | ArrowStream => Self::Arrow,
        }
    }
}
