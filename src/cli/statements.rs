//! Finds the statements, and runs them in order.

use std::io::{self, IsTerminal};

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{DFParser, Statement};

use super::flags::{Flags, Format, read_text};
use super::output;

/// All are parsed first, so that a typing mistake at the end costs no long run.
pub fn read(flags: &Flags) -> Result<Vec<Statement>> {
    let mut statements = Vec::new();
    for script in scripts(flags)? {
        statements.extend(DFParser::parse_sql(script.trim_start_matches('\u{feff}'))?);
    }
    Ok(statements)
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
    flags.file.iter().map(|path| read_text(path)).collect()
}

pub async fn run(ctx: &SessionContext, statements: Vec<Statement>, format: Format) -> Result<()> {
    for statement in statements {
        let plan = ctx.state().statement_to_plan(statement).await?;
        output::print(ctx.execute_logical_plan(plan).await?.execute_stream().await?, format)
            .await?;
    }
    Ok(())
}
