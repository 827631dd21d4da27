//! Finds the statements, and runs them in order.

use std::io::{self, IsTerminal};
use std::path::Path;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;

use super::flags::{Flags, Format, read_text};
use super::meter::Meter;
use super::{output, plot, variables};
use crate::progress::Progress;
use crate::sql::plan_with_paths;

/// All are parsed first, so that a typing mistake at the end costs no long run.
pub(super) fn read(flags: &Flags) -> Result<Vec<Statement>> {
    let scripts = if !flags.command.is_empty() {
        flags.command.clone()
    } else if !flags.file.is_empty() {
        flags.file.iter().map(|path| read_text(path)).collect::<Result<_>>()?
    } else {
        let script = io::read_to_string(io::stdin());
        vec![script.map_err(|error| plan_datafusion_err!("cannot read standard input: {error}"))?]
    };
    let statements = scripts.iter().map(|script| variables::parse(script, &flags.set));
    Ok(statements.collect::<Result<Vec<_>>>()?.concat())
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
    mut statements: Vec<Statement>,
    printing: Printing,
    picture: Option<&Path>,
) -> Result<()> {
    let drawn = statements.pop_if(|_| picture.is_some());
    for statement in statements {
        let _meter = start_meter(ctx);
        run(ctx, statement, printing).await?;
    }
    let _meter = start_meter(ctx);
    match (picture, drawn) {
        (Some(path), Some(statement)) => plot::draw(ctx, plan(ctx, statement).await?, path).await,
        (Some(_), None) => plan_err!("--plot needs a query."),
        _ => Ok(()),
    }
}

async fn plan(ctx: &SessionContext, mut statement: Statement) -> Result<LogicalPlan> {
    crate::copy::default_to_parquet(&mut statement);
    let state = ctx.state();
    crate::sql::with_rows_in_order(&state, plan_with_paths(&state, statement).await?)
}

pub(super) async fn run(
    ctx: &SessionContext,
    statement: Statement,
    printing: Printing,
) -> Result<()> {
    let plan = plan(ctx, statement).await?;
    let batches = ctx.execute_logical_plan(plan).await?.execute_stream().await?;
    match printing.most_rows {
        Some(most) => output::print_start(batches, printing.format, most).await,
        None => output::print(batches, printing.format).await,
    }
}
