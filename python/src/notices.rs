//! Holds pknn's notes and warnings until a thread of Python's takes them.

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::process::is_forked;

static WAITING: Mutex<Vec<(bool, String)>> = Mutex::new(Vec::new());

struct Notices;

impl Log for Notices {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "pknn"
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            WAITING.lock().push((record.level() <= Level::Warn, record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

pub fn collect() {
    if log::set_logger(&Notices).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

/// Each with whether it is a warning.
#[pyfunction]
pub fn take_notices() -> Vec<(bool, String)> {
    if is_forked() { Vec::new() } else { std::mem::take(&mut WAITING.lock()) }
}
