//! What goes to standard error.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::SystemTime;

use arrow::temporal_conversions::timestamp_ms_to_datetime;
use datafusion::common::{DataFusionError, Result, exec_err};
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::standalone::plain_message;

/// Prints pknn's own notes and warnings.
struct Notices {
    shown: LevelFilter,
    fails_on_warning: bool,
    /// The first since the last check.
    warning: Mutex<Option<String>>,
}

static NOTICES: OnceLock<Notices> = OnceLock::new();

impl Log for Notices {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "pknn"
    }

    fn log(&self, record: &Record) {
        let is_warning = record.level() <= Level::Warn;
        if self.enabled(record.metadata()) && is_warning && self.fails_on_warning {
            self.warning.lock().get_or_insert_with(|| record.args().to_string());
        }
        if self.enabled(record.metadata()) && record.level() <= self.shown {
            let kind = if is_warning { "warning" } else { "note" };
            let time = (self.shown == LevelFilter::Debug).then(now).flatten().unwrap_or_default();
            // A worker outlives whatever was reading its log.
            let _ =
                super::meter::aside(|| writeln!(io::stderr(), "{time}{kind}: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

fn now() -> Option<String> {
    let time = timestamp_ms_to_datetime(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_millis() as i64)?;
    Some(time.format("%Y-%m-%dT%H:%M:%S%.3fZ ").to_string())
}

pub(super) fn print_log(shown: LevelFilter, fails_on_warning: bool) {
    if log::set_logger(NOTICES.get_or_init(|| Notices {
        shown,
        fails_on_warning,
        warning: Mutex::default(),
    }))
    .is_ok()
    {
        log::set_max_level(if fails_on_warning { shown.max(LevelFilter::Warn) } else { shown });
    }
}

/// Under `--fail-on-warning`, fails if there has been one since the last check.
pub(super) fn check_warnings() -> Result<()> {
    match NOTICES.get().and_then(|notices| notices.warning.lock().take()) {
        Some(warning) => exec_err!("--fail-on-warning: {warning}"),
        None => Ok(()),
    }
}

pub(super) fn print_error(error: &DataFusionError) {
    // The exit status still tells, if nothing reads this any more.
    let _ = writeln!(io::stderr(), "error: {}", plain_message(error));
}
