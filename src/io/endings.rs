//! The format and compression that a file's name asks for.

use datafusion::common::GetExt;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType as Compression;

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

/// Of formats and of compressions.
pub(super) fn all() -> impl Iterator<Item = &'static str> {
    let formats = FORMATS.iter().chain(&VAGUE_FORMATS).map(|&(ending, _)| ending);
    formats.chain(COMPRESSIONS.map(|(ending, _)| ending))
}

impl Format {
    /// For a file that was found in a folder, and so may be no data at all.
    pub fn found(ending: &str) -> Option<Self> {
        look_up(&FORMATS, ending)
    }

    /// For a file that the user named.
    pub fn named(ending: &str) -> Option<Self> {
        Self::found(ending).or_else(|| look_up(&VAGUE_FORMATS, ending))
    }

    /// For the files of a folder.
    pub fn ending(self, compression: Compression) -> String {
        let format = FORMATS.iter().find(|(_, it)| *it == self).map_or("", |(ending, _)| ending);
        format!("{format}{}", compression.get_ext())
    }
}
