//! The `pknn` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    pknn::cli::main()
}
