//! Runs a script, with Python's tables in view for it alone.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::{MemTable, ViewTable};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pknn::standalone::{execute_plan, parse_statements, plan_statement};

use crate::frame::without;
use crate::input_order::with_positions;
use crate::tables::{POSITION, scan};

/// A table's positions show only where it is called [`POSITION`].
#[derive(Debug)]
struct Tables(HashMap<String, LogicalPlan>);

impl Tables {
    /// SQL lowers the case of a name without quotes.
    fn find(&self, name: &str) -> Option<(&String, &LogicalPlan)> {
        self.0.get_key_value(name).or_else(|| self.0.iter().find(|it| it.0.to_lowercase() == name))
    }

    async fn plan(self, ctx: &SessionContext, statement: Statement) -> Result<LogicalPlan> {
        let state = ctx.state();
        let catalogs =
            Arc::new(DynamicFileCatalog::new(state.catalog_list().clone(), Arc::new(self)));
        let state = SessionStateBuilder::new_from_existing(state)
            .with_session_id(ctx.session_id())
            .with_catalog_list(catalogs);
        plan_statement(&SessionContext::new_with_state(state.build()), statement).await
    }
}

#[async_trait]
impl UrlTableFactory for Tables {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some((_, plan)) = self.find(name) else { return Ok(None) };
        let plan = if name == POSITION {
            plan.clone()
        } else {
            without(plan, |column| column.contains(POSITION))?
        };
        Ok(Some(Arc::new(ViewTable::new(plan, None))))
    }
}

/// As [`Session::sql`](crate::session::Session). Only a query that comes last is left to run later.
pub async fn run_script(
    ctx: &SessionContext,
    tokens: Vec<TokenWithSpan>,
    tables: HashMap<String, LogicalPlan>,
) -> Result<(LogicalPlan, Option<String>)> {
    for name in tables.keys() {
        if [name.clone(), name.to_lowercase()]
            .into_iter()
            .any(|it| ctx.table_exist(TableReference::bare(it)).unwrap_or(false))
        {
            return plan_err!(
                "the context already has a table '{name}'. Pass this one under another name."
            );
        }
    }
    let mut statements = parse_statements(tokens)?;
    let last =
        statements.pop().ok_or_else(|| plan_datafusion_err!("there is no statement to run."))?;
    for statement in statements {
        execute_plan(ctx, Tables(tables.clone()).plan(ctx, statement).await?)
            .await?
            .collect()
            .await?;
    }
    let tables = Tables(tables);
    if let Some((ordered, name)) = with_positions(&last)
        && let Some((name, plan)) = tables.find(&name)
        && plan.schema().has_column_with_unqualified_name(POSITION)
    {
        let both = tables.0.clone().into_iter().chain([(POSITION.into(), plan.clone())]).collect();
        // It fails for an aggregate, which has no such order.
        if let Ok(plan) = Tables(both).plan(ctx, ordered).await {
            return Ok((plan, Some(name.clone())));
        }
    }
    let rows = execute_plan(ctx, tables.plan(ctx, last).await?).await?;
    Ok(match rows.logical_plan() {
        LogicalPlan::Copy(_) | LogicalPlan::Dml(_) => (counts(rows).await?, None),
        _ => (rows.into_unoptimized_plan(), None),
    })
}

/// One expression, whose depth is limited as a statement's is.
pub fn condition(tokens: Vec<TokenWithSpan>) -> Result<ast::Expr> {
    let start =
        ["SELECT", "NULL", "WHERE"].map(|word| TokenWithSpan::wrap(Token::make_keyword(word)));
    let bracketed = [Token::LParen, Token::RParen].map(TokenWithSpan::wrap);
    let tokens = [&start[..], &bracketed[..1], &tokens, &bracketed[1..]].concat();
    if let [Statement::Statement(statement)] = &parse_statements(tokens)?[..]
        && let ast::Statement::Query(query) = &**statement
        && let Some(ast::Expr::Nested(condition)) =
            query.body.as_select().and_then(|it| it.selection.clone())
        && query.to_string() == format!("SELECT NULL WHERE ({condition})")
    {
        return Ok(*condition);
    }
    plan_err!("the condition must be one expression.")
}

async fn counts(change: DataFrame) -> Result<LogicalPlan> {
    let (planned, batches) = (change.schema().inner().clone(), change.collect().await?);
    scan(Arc::new(MemTable::try_new(
        batches.first().map_or(planned, |it| it.schema()),
        vec![batches],
    )?))
}
