//! What `\h` prints.

use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::Documentation;
use datafusion::prelude::SessionContext;

use crate::signatures;
use crate::standalone::scalar_help;

const COMMANDS: &str = r"End a statement with a semicolon. Tab completes functions, arguments, columns and paths, and Ctrl-C cancels.
  \h NAME          describe a function
  \d [TABLE]       list the tables, or the columns of a table or file
  \i FILE          run a script
  \set [NAME TEXT] list the variables, or set one
  \timing          show how long each statement takes, or stop that
  \q               leave";

/// Of pknn's scalar and aggregate functions.
pub(super) fn scalar_names() -> impl Iterator<Item = &'static str> {
    scalar_help().iter().filter_map(|(call, _)| call.split('(').next())
}

pub(super) fn help(ctx: &SessionContext, topic: &str) -> String {
    let name = topic.to_lowercase();
    let describe = |it: &Documentation| format!("## {}\n\n{}\n", it.syntax_example, it.description);
    let found = (signatures().find(|it| it.name == name).map(|it| it.help()))
        .or_else(|| {
            scalar_names()
                .zip(scalar_help())
                .find(|it| it.0 == name)
                .map(|(_, (call, meaning))| format!("## {call}\n\n{meaning}\n"))
        })
        .or_else(|| ctx.udf(&name).ok()?.documentation().map(describe))
        .or_else(|| ctx.udaf(&name).ok()?.documentation().map(describe))
        .or_else(|| ctx.udwf(&name).ok()?.documentation().map(describe));
    found.unwrap_or_else(|| {
        let all = signatures()
            .map(|it| (it.name, it.summary))
            .chain(scalar_names().zip(scalar_help().iter().map(|it| it.1)));
        format!(
            "{COMMANDS}\n\n{}",
            String::from_iter(all.map(|(name, summary)| format!("  {name:19}{summary}\n")))
        )
    })
}
