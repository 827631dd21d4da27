//! What pknn adds to SQL where the session is its own, and so it parses the statements too.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::call_site::NEEDS_VALUES;
use super::new_tables::with_rows_in_order;
use super::paths::plan_with_paths;
use super::pending::has_pending_calls;
use super::prepared::Template;
use super::registration::register;
use super::unions::OneCrsInAUnion;
use super::untyped::SumsOfUntyped;
use super::whole_rows::{with_whole_rows, without_star};
use crate::io::write::default_to_parquet;

/// A session with pknn's functions, in which NULLs sort last and a union cannot mix two CRSs.
pub fn session(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Result<SessionContext> {
    let mut config = config.with_information_schema(true);
    // So that `ORDER BY lof DESC` starts with the outliers, and not with the unusable rows.
    config.options_mut().sql_parser.default_null_ordering = "nulls_last".into();
    let ctx = SessionContext::new_with_config_rt(config, runtime);
    register(&ctx)?;
    ctx.state_ref().write().register_expr_planner(Arc::new(SumsOfUntyped))?;
    ctx.add_analyzer_rule(Arc::new(OneCrsInAUnion));
    Ok(ctx)
}

/// Plans a statement for `execute_logical_plan`.
///
/// `FROM 'path'` reads files as a function does, a folder is written as Parquet, a new table's rows
/// have one order, and any argument of a call may be a parameter.
pub async fn plan_statement(ctx: &SessionContext, mut statement: Statement) -> Result<LogicalPlan> {
    default_to_parquet(&mut statement);
    let state = ctx.state();
    let plan = match without_star(&statement) {
        Some(shorter) => plan_with_paths(&state, &shorter)
            .await
            .and_then(|plan| with_whole_rows(plan, &statement)),
        None => plan_with_paths(&state, &statement).await,
    };
    let Statement::Statement(syntax) = statement else { return plan };
    match *syntax {
        ast::Statement::Prepare { name, data_types: types, statement } => match plan {
            Ok(plan) if !has_pending_calls(&plan)? => Ok(plan),
            Err(error) if !error.message().contains(NEEDS_VALUES) => Err(error),
            _ => Template { statement: *statement, types }.prepare(&name),
        },
        ast::Statement::Execute { parameters, .. } => {
            let plan = ctx.execute_logical_plan(plan?).await?.into_unoptimized_plan();
            let Some(template) = Template::of(&plan) else { return Ok(plan) };
            let statement = Statement::Statement(Box::new(template.fill(&parameters)?));
            Box::pin(plan_statement(ctx, statement)).await
        }
        _ => with_rows_in_order(&state, plan?),
    }
}
