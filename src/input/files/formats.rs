//! What a file's name says of its contents.

use datafusion::datasource::file_format::file_compression_type::FileCompressionType as Compression;
use object_store::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Format {
    Parquet,
    Delimited,
    Json,
    Arrow,
}

/// The lower-case extension, before any that names a compression.
pub(super) fn extension(path: &Path) -> (Option<String>, Compression) {
    let name = path.filename().unwrap_or("").to_lowercase();
    let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
    let compression = match extensions.last().copied() {
        Some("gz" | "gzip") => Compression::GZIP,
        Some("bz2") => Compression::BZIP2,
        Some("xz") => Compression::XZ,
        Some("zst" | "zstd") => Compression::ZSTD,
        _ => Compression::UNCOMPRESSED,
    };
    if compression.is_compressed() {
        extensions.pop();
    }
    (extensions.last().map(|&last| last.into()), compression)
}

impl Format {
    /// For a file that was found in a folder, and so may be no data at all.
    pub fn found(path: &Path) -> Option<Self> {
        match extension(path).0.as_deref() {
            None | Some("parquet" | "parq" | "pq" | "geoparquet") => Some(Self::Parquet),
            Some("csv" | "tsv") => Some(Self::Delimited),
            Some("json" | "jsonl" | "ndjson") => Some(Self::Json),
            Some("arrow" | "arrows" | "feather" | "ipc") => Some(Self::Arrow),
            _ => None,
        }
    }

    /// For a file that the user named.
    pub fn named(path: &Path) -> Self {
        match extension(path).0.as_deref() {
            Some("txt" | "tab" | "dat") => Self::Delimited,
            _ => Self::found(path).unwrap_or(Self::Parquet),
        }
    }
}
