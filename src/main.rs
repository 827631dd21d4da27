//! The `pknn` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    pknn::__main()
}
