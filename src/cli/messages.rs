//! What goes to standard error.

use std::io::{self, Write};

use datafusion::error::DataFusionError;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::standalone::plain_message;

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

pub(super) fn print_error(error: &DataFusionError) {
    // The exit status still tells, if nothing reads this any more.
    let _ = writeln!(io::stderr(), "error: {}", plain_message(error));
}
