//! A quoted path as a table: a file, a folder, `name=value` folders or a glob.

mod bytes;

mod exact;
mod folders;
mod foreign;
mod formats;
mod ipc;
mod layout;
mod listing;
mod location;
mod marks;
mod merge;
mod npy;
mod parquet;
mod snapshot;
mod stored;
mod streamed;
mod survey;
mod table;
mod table_formats;
mod text;

pub(crate) use folders::NULL_FOLDER;
pub(crate) use listing::is_skipped;
pub(crate) use table::FileTable;

#[cfg(feature = "distributed")]
pub(crate) use self::parquet::ParquetScan;
pub(crate) use self::parquet::with_earlier_cuts;
