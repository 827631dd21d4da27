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
fn plain(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string(),
        DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
        root => root.message().into_owned(),
    }
}

pub(super) fn print_error(error: &DataFusionError) {
    // The exit status still tells, if nothing reads this any more.
    let _ = writeln!(io::stderr(), "error: {}", plain(error));
}
