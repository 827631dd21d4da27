//! The `pknn` command, a client of the library like any other.

#[cfg(target_os = "linux")]
mod allocator;
mod completion;
mod federation;
mod flags;
mod help;
mod messages;
mod meter;
#[cfg(unix)]
mod open_files;
mod output;
mod script;
mod shell;
mod signals;
mod statements;
mod variables;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::panic::resume_unwind;
use std::process::ExitCode;

use std::thread;

use clap::Parser;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use self::flags::{Flags, Mode};
use self::statements::Printing;
use self::variables::Coercions;
use crate::standalone::read_text;

#[cfg(target_os = "linux")]
pub use allocator::Allocator;

/// Planning recurses over a statement's depth. Only what it reaches takes memory.
const STACK_BYTES: usize = 128 << 20;

/// Reads the process's flags, does what they ask, and turns the outcome into an exit code.
pub fn main() -> ExitCode {
    run(std::env::args_os()).into()
}

/// As [`main`], with these arguments, of which the first is the program's name. The process should then exit.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let flags = Flags::parse_from(arguments);
    messages::print_log(flags.log_level(), flags.fail_on_warning);
    let thread = thread::Builder::new().name("pknn".into()).stack_size(STACK_BYTES);
    let outcome = thread.spawn(move || run_with(&flags)).map_err(Into::into);
    match outcome.and_then(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))) {
        Ok(code) => code,
        Err(error) => {
            messages::print_error(&error);
            1
        }
    }
}

fn run_with(flags: &Flags) -> Result<u8> {
    let has_script =
        !(flags.command.is_empty() && flags.file.is_empty() && io::stdin().is_terminal());
    let is_shell = flags.mode.is_none() && !has_script && flags.plot.is_none();
    let statements =
        if flags.mode.is_none() && has_script { statements::read(flags)? } else { Vec::new() };
    #[cfg(unix)]
    open_files::raise_limit();
    let ctx = flags.settings().open()?;
    Coercions::install(&ctx, &flags.set);
    #[cfg(target_os = "linux")]
    allocator::watch(ctx.clone())?;
    let work = async {
        match &flags.mode {
            Some(Mode::Worker(worker)) => serve(&ctx, flags, worker).await,
            Some(Mode::Owner { config }) => crate::federation::serve(&ctx, config).await,
            Some(Mode::Federation(action)) => action.run(&ctx).await,
            None if is_shell => shell::run(&ctx, flags).await,
            None => {
                statements::run_all(&ctx, statements, Printing::of(flags), flags.plot.as_deref())
                    .await
            }
        }
    };
    signals::run_until_stopped(
        flags.threads(),
        ctx.runtime_env().disk_manager.clone(),
        !is_shell,
        work,
    )
}

async fn serve(
    ctx: &SessionContext,
    flags: &Flags,
    worker_flags: &flags::WorkerFlags,
) -> Result<()> {
    let mut security = flags.settings().security()?;
    if let (Some(certificate), Some(key)) = (&worker_flags.tls_cert, &worker_flags.tls_key) {
        security = security.with_identity(read_text(certificate)?, read_text(key)?);
    }
    let worker = crate::Worker::bind(worker_flags.listen, security).await?;
    log::info!(target: "pknn", "listening on {}", worker.url()?);
    worker.serve(ctx).await
}
