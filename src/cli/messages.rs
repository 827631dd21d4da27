//! What goes to standard error.

use std::io::{self, Write};

use datafusion::error::DataFusionError;
use log::{Level, LevelFilter, Log, Metadata, Record};

/// Prints pknn's own notes and warnings.
struct Notices;

impl Log for Notices {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "pknn"
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let kind = if record.level() <= Level::Warn { "warning" } else { "note" };
            // A worker outlives whatever was reading its log.
            let _ = super::meter::aside(|| writeln!(io::stderr(), "{kind}: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

pub(super) fn print_log(level: LevelFilter) {
    if log::set_logger(&Notices).is_ok() {
        log::set_max_level(level);
    }
}

/// The cause alone, without the names of the layers that passed it on.
pub(super) fn plain(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string(),
        DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
        root => root.message().into_owned(),
    }
}

/// Whether the reader of standard output, such as `head`, has had enough.
pub(super) fn is_closed_pipe(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::IoError(error) if error.kind() == io::ErrorKind::BrokenPipe)
}
