//! The `pknn` command.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: pknn::cli::Allocator = pknn::cli::Allocator;

fn main() -> ExitCode {
    pknn::cli::main()
}
