//! `pknn._native`: sessions, plans and Arrow streams for the Python package, on the library's public interface.

mod exchange;
mod frame;
mod gather;
mod input_order;
mod notices;
mod process;
mod registry;
mod session;
mod statements;
mod tables;
mod values;

use std::ffi::OsString;

use pyo3::prelude::*;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: pknn::cli::Allocator = pknn::cli::Allocator;

/// Runs the `pknn` command, and returns its exit status.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| pknn::cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    #[cfg(target_os = "linux")]
    pknn::cli::Allocator::allow_forks();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("POSITION", tables::POSITION)?;
    module.add("Error", module.py().get_type::<process::Error>())?;
    module.add_class::<session::Session>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<frame::Run>()?;
    module.add_class::<exchange::Batches>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(notices::take_notices, module)?)?;
    module.add_function(wrap_pyfunction!(process::stop_all, module)?)?;
    module.add_function(wrap_pyfunction!(registry::signatures, module)?)?;
    module.add_function(wrap_pyfunction!(values::placeholders, module)?)
}
