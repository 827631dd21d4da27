//! The `pknn` command.

mod cli;

use std::process::ExitCode;

/// Reuses freed pages, where the system's allocator would return them and fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run()
}
