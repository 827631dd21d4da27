//! The interactive shell.

use std::io;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::prelude::SessionContext;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::completion::{Assistant, as_command};
use super::flags::Flags;
use super::statements::{self, Printing};
use super::{messages, output, variables};
use crate::signatures;

const HISTORY: &str = ".pknn_history";
const HELP: &str = "End a statement with a semicolon. Tab completes functions, arguments and paths, and Ctrl-C cancels.
  \\h NAME  describe a function    \\d  list the tables    \\q  leave";

fn terminal_failed(error: ReadlineError) -> DataFusionError {
    exec_datafusion_err!("cannot use the terminal: {error}")
}

pub(super) async fn run(ctx: &SessionContext, flags: &Flags) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000);
    let config = config.map_err(terminal_failed)?.build();
    let mut editor =
        Editor::<Assistant, FileHistory>::with_config(config).map_err(terminal_failed)?;
    editor.set_helper(Some(Assistant));
    // A shell without its history is still a shell.
    let history = std::env::home_dir().map(|home| home.join(HISTORY));
    let _ = history.as_ref().map(|path| editor.load_history(path));
    log::info!(target: "pknn", "pknn {}. \\h gives help.", env!("CARGO_PKG_VERSION"));
    loop {
        let read = SpawnedTask::spawn_blocking(move || (editor.readline("pknn> "), editor));
        let entry;
        (entry, editor) = read.await.map_err(io::Error::other)?;
        let entry = match entry {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_failed(error)),
        };
        let _ = editor.add_history_entry(&entry);
        let _ = history.as_ref().map(|path| editor.append_history(path));
        let outcome = match as_command(&entry) {
            Some(("q" | "quit" | "exit", _)) => return Ok(()),
            Some(("d", _)) => {
                let tables = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema != 'information_schema' ORDER BY 1";
                run_script(ctx, tables, flags).await
            }
            Some((_, topic)) => output::flush(&mut help(topic).into_bytes()),
            None => run_script(ctx, &entry, flags).await,
        };
        if let Err(error) = outcome {
            messages::print_error(&error);
        }
    }
}

async fn run_script(ctx: &SessionContext, script: &str, flags: &Flags) -> Result<()> {
    for statement in variables::parse(script, &flags.set)? {
        let (_meter, ctx, printing) =
            (statements::start_meter(ctx), ctx.clone(), Printing::of(flags));
        // A task of its own, so that even one that blocks while planning can be left behind.
        let task =
            SpawnedTask::spawn(async move { statements::run(&ctx, statement, printing).await });
        tokio::select! {
            outcome = task => outcome.map_err(io::Error::other)??,
            _ = tokio::signal::ctrl_c() => return Err(exec_datafusion_err!("cancelled.")),
        }
    }
    Ok(())
}

fn help(topic: &str) -> String {
    if let Some(function) = signatures().find(|it| it.name.eq_ignore_ascii_case(topic)) {
        return function.help();
    }
    let lines = signatures().map(|it| format!("  {:18}{}\n", it.name, it.summary));
    format!("{HELP}\n\n{}", lines.collect::<String>())
}
