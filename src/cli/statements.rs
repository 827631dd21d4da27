//! Finds the statements, and runs them in order.

use std::io::{self, IsTerminal};
use std::path::Path;

use datafusion::common::cast::as_uint64_array;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;

use super::flags::{Flags, Format};
use super::meter::Meter;
use super::output::{self, ClosedPipe};
use super::script::Script;
use super::{messages, script};
use crate::standalone::{Progress, execute_plan, plan_statement, plot};

/// All are parsed first, so that a typing mistake at the end costs no long run.
pub(super) fn read(flags: &Flags) -> Result<Script> {
    let scripts: Result<Vec<_>> = if !flags.command.is_empty() {
        flags.command.iter().map(|text| script::parse(text, None, &flags.set)).collect()
    } else if !flags.file.is_empty() {
        flags.file.iter().map(|path| script::read(path, &flags.set)).collect()
    } else {
        let text = io::read_to_string(io::stdin())
            .map_err(|error| plan_datafusion_err!("cannot read standard input: {error}"))?;
        return script::parse(&text, Some("<stdin>"), &flags.set);
    };
    Ok(scripts?.concat())
}

/// How results are shown.
#[derive(Clone, Copy)]
pub(super) struct Printing {
    format: Format,
    most_rows: Option<usize>,
}

impl Printing {
    pub fn of(flags: &Flags) -> Self {
        Self {
            format: flags.format,
            most_rows: io::stdout().is_terminal().then_some(flags.max_rows),
        }
    }
}

pub(super) fn start_meter(ctx: &SessionContext) -> Meter {
    Meter::start(Progress::of(&ctx.copied_config()))
}

/// With a `picture`, the last result is drawn and not printed.
pub(super) async fn run_all(
    ctx: &SessionContext,
    mut statements: Script,
    printing: Printing,
    picture: Option<&Path>,
) -> Result<()> {
    let drawn = statements.pop_if(|_| picture.is_some());
    for (place, statement) in statements {
        let _meter = start_meter(ctx);
        run(ctx, statement, printing).await.map_err(|error| place.blame(error))?;
    }
    let _meter = start_meter(ctx);
    match (picture, drawn) {
        (Some(path), Some((place, statement))) => {
            let draw = async {
                plot(DataFrame::new(ctx.state(), plan_statement(ctx, statement).await?), path)
                    .await?;
                messages::check_warnings()
            };
            draw.await.map_err(|error| place.blame(error))
        }
        (Some(_), None) => plan_err!("--plot needs a query."),
        _ => Ok(()),
    }
}

pub(super) async fn run(
    ctx: &SessionContext,
    statement: Statement,
    printing: Printing,
) -> Result<()> {
    let copies_to_stdout =
        matches!(&statement, Statement::CopyTo(it) if it.target == "/dev/stdout");
    let frame = execute_plan(ctx, plan_statement(ctx, statement).await?).await?;
    let verb = match frame.logical_plan() {
        LogicalPlan::Copy(_) => Some("COPY".to_owned()),
        LogicalPlan::Dml(change) => Some(change.name().to_uppercase()),
        _ => None,
    };
    let batches = frame.execute_stream().await?;
    let outcome = match (verb, printing.most_rows) {
        (Some(verb), _) => note_count(&verb, batches).await,
        (_, Some(most)) => output::print_start(batches, printing.format, most).await,
        _ => output::print(batches, printing.format).await,
    };
    match outcome {
        // Only this result is given up: a later statement may write a file.
        Err(DataFusionError::External(cause)) if cause.is::<ClosedPipe>() => Ok(()),
        // A writer's error arrives only as words.
        Err(error) if copies_to_stdout && error.to_string().contains("Broken pipe") => Ok(()),
        other => other,
    }?;
    messages::check_warnings()
}

/// How many rows a statement wrote is no part of the data on standard output.
async fn note_count(verb: &str, mut counts: SendableRecordBatchStream) -> Result<()> {
    let mut rows = 0;
    while let Some(batch) = counts.try_next().await? {
        rows += as_uint64_array(batch.column(0))?.iter().flatten().sum::<u64>();
    }
    log::info!(target: "pknn", "{verb}: {rows} {}", if rows == 1 { "row" } else { "rows" });
    Ok(())
}
