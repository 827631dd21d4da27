//! Reads the flags, does what they ask, and turns the outcome into an exit code.

mod federation;
mod flags;
mod messages;
mod output;
mod session;
mod signals;
mod statements;

use std::process::ExitCode;

use clap::Parser;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use self::flags::{Flags, Mode};

pub fn run() -> ExitCode {
    let flags = Flags::parse();
    messages::print_log(flags.log_level());
    match run_with(&flags) {
        Ok(code) => code,
        Err(error) if messages::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", messages::plain(&error));
            ExitCode::FAILURE
        }
    }
}

fn run_with(flags: &Flags) -> Result<ExitCode> {
    let statements = if flags.mode.is_none() { statements::read(flags)? } else { Vec::new() };
    let ctx = session::open(flags)?;
    let work = async {
        match &flags.mode {
            Some(Mode::Worker(worker)) => serve(&ctx, flags, worker).await,
            Some(Mode::Owner { config }) => crate::federation::serve(&ctx, config).await,
            Some(Mode::Federation(setup)) => setup.run(),
            None => statements::run(&ctx, statements, flags.format).await,
        }
    };
    signals::run_until_stopped(flags.threads(), ctx.runtime_env().disk_manager.clone(), work)
}

async fn serve(
    ctx: &SessionContext,
    flags: &Flags,
    worker_flags: &flags::WorkerFlags,
) -> Result<()> {
    let mut security = session::security(flags)?;
    if let (Some(certificate), Some(key)) = (&worker_flags.tls_cert, &worker_flags.tls_key) {
        security = security.with_identity(flags::read_text(certificate)?, flags::read_text(key)?);
    }
    let worker = crate::Worker::bind(worker_flags.listen, security).await?;
    log::info!(target: "pknn", "listening on {}", worker.url()?);
    worker.serve(ctx).await
}
