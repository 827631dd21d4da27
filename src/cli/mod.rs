//! Reads the flags, runs the statements, and turns the outcome into an exit code.

mod flags;
mod messages;
mod output;
mod session;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{DFParser, Statement};

use self::flags::Flags;

pub fn run() -> ExitCode {
    let flags = Flags::parse();
    messages::print_log(flags.quiet);
    match run_scripts(&flags) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if messages::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", messages::plain(&error));
            ExitCode::FAILURE
        }
    }
}

fn run_scripts(flags: &Flags) -> Result<()> {
    // All are parsed first, so that a typing mistake at the end costs no long run.
    let mut statements = Vec::new();
    for script in scripts(flags)? {
        statements.extend(DFParser::parse_sql(script.trim_start_matches('\u{feff}'))?);
    }
    let threads = flags.threads();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async {
        let ctx = session::open(threads)?;
        for statement in statements {
            run_statement(&ctx, statement, flags).await?;
        }
        Ok(())
    })
}

fn scripts(flags: &Flags) -> Result<Vec<String>> {
    if !flags.command.is_empty() {
        return Ok(flags.command.clone());
    }
    if flags.file.is_empty() {
        if io::stdin().is_terminal() {
            eprintln!("Type SQL, then Ctrl-D to run it.");
        }
        let script = io::read_to_string(io::stdin());
        return Ok(vec![
            script.map_err(|error| plan_datafusion_err!("cannot read standard input: {error}"))?,
        ]);
    }
    let read = |path: &std::path::PathBuf| {
        std::fs::read_to_string(path)
            .map_err(|error| plan_datafusion_err!("cannot read {}: {error}", path.display()))
    };
    flags.file.iter().map(read).collect()
}

async fn run_statement(ctx: &SessionContext, statement: Statement, flags: &Flags) -> Result<()> {
    let plan = ctx.state().statement_to_plan(statement).await?;
    let batches = ctx.execute_logical_plan(plan).await?.execute_stream().await?;
    output::print(batches, flags.format).await
}
