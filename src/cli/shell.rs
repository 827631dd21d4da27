//! The interactive shell.

use std::io;
use std::path::Path;
use std::time::Instant;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use datafusion::prelude::SessionContext;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::completion::{Assistant, as_command};
use super::flags::Flags;
use super::help::help;
use super::script::{self, Script};
use super::statements::{self, Printing};
use super::variables::Coercions;
use super::{messages, output};

const HISTORY: &str = ".pknn_history";
const TABLES: &str = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema != 'information_schema' ORDER BY 1";

fn terminal_failed(error: ReadlineError) -> DataFusionError {
    exec_datafusion_err!("cannot use the terminal: {error}")
}

pub(super) async fn run(ctx: &SessionContext, flags: &Flags) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000);
    let config = config.map_err(terminal_failed)?.build();
    let mut editor =
        Editor::<Assistant, FileHistory>::with_config(config).map_err(terminal_failed)?;
    editor.set_helper(Some(Assistant::new(ctx)));
    let mut shell = Shell {
        ctx,
        printing: Printing::of(flags),
        variables: flags.set.clone(),
        is_timing: false,
    };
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
            Some((command, rest)) => shell.command(command, rest).await,
            None => shell.run_text(&entry).await,
        };
        if let Err(error) = outcome {
            messages::print_error(&error);
        }
    }
}

struct Shell<'a> {
    ctx: &'a SessionContext,
    printing: Printing,
    variables: Vec<(String, String)>,
    is_timing: bool,
}

impl Shell<'_> {
    async fn command(&mut self, command: &str, rest: &str) -> Result<()> {
        let print = |text: String| output::flush(&mut text.into_bytes());
        match (command, rest) {
            ("d", "") => self.run_text(TABLES).await,
            ("d", path)
                if Path::new(path).exists() && !self.ctx.table_exist(path).unwrap_or(false) =>
            {
                self.run_text(&format!("DESCRIBE SELECT * FROM '{}'", path.replace('\'', "''")))
                    .await
            }
            ("d", table) => self.run_text(&format!("DESCRIBE SELECT * FROM {table}")).await,
            ("i", "") => plan_err!("\\i needs a file."),
            ("i", path) => {
                self.run(script::read(Path::new(unquoted(path)), &self.variables)?).await
            }
            ("set", "") => print(
                self.variables.iter().map(|(name, value)| format!("{name}={value}\n")).collect(),
            ),
            ("set", assignment) => {
                let Some((name, value)) = assignment.split_once([' ', '=']) else {
                    return plan_err!("write \\set {assignment} and then its value.");
                };
                self.variables.retain(|(known, _)| known != name);
                self.variables.push((
                    name.into(),
                    unquoted(value.trim_start().trim_start_matches("= ")).into(),
                ));
                Coercions::install(self.ctx, &self.variables);
                Ok(())
            }
            ("timing", "" | "on" | "off") => {
                self.is_timing = if rest.is_empty() { !self.is_timing } else { rest == "on" };
                print(format!("Timing is {}.\n", if self.is_timing { "on" } else { "off" }))
            }
            ("h" | "?" | "help", topic) => print(help(self.ctx, topic)),
            _ => plan_err!(
                "{} is no command. \\h lists them.",
                format!("\\{command} {rest}").trim_end()
            ),
        }
    }

    async fn run_text(&self, text: &str) -> Result<()> {
        self.run(script::parse(text, None, &self.variables)?).await
    }

    async fn run(&self, script: Script) -> Result<()> {
        for (place, statement) in script {
            let (meter, start) = (statements::start_meter(self.ctx), Instant::now());
            let (ctx, printing) = (self.ctx.clone(), self.printing);
            // A task of its own, so that even one that blocks while planning can be left behind.
            let task =
                SpawnedTask::spawn(async move { statements::run(&ctx, statement, printing).await });
            tokio::select! {
                outcome = task => outcome.map_err(io::Error::other)?.map_err(|error| place.blame(error))?,
                _ = tokio::signal::ctrl_c() => return Err(exec_datafusion_err!("cancelled.")),
            }
            drop(meter);
            if self.is_timing {
                output::flush(
                    &mut format!("Time: {:.3} s\n", start.elapsed().as_secs_f64()).into_bytes(),
                )?;
            }
        }
        Ok(())
    }
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).unwrap_or(text)
}
