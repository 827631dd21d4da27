//! Reads a call's arguments from its syntax.
//!
//! DataFusion's own table functions take neither named arguments nor subqueries, so these
//! functions are planned as relations.

use super::Syntax;
use super::joins::with_calls_for_lists;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, ObjectName, TableFactor,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use pknn_udfs::Kind;

use super::carrier::session_of;
use super::{CallSite, Given};
use crate::common::wait_for;
use crate::functions::{self, Function};

#[derive(Debug)]
pub(super) struct FunctionPlanner;

impl RelationPlanner for FunctionPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let call = match &relation {
            TableFactor::Table { name, args: Some(args), alias, .. } => {
                Some((name, &args.args, alias))
            }
            TableFactor::Function { name, args, alias, .. } => Some((name, args, alias)),
            _ => None,
        };
        let Some((function, args, alias)) =
            call.and_then(|(name, args, alias)| Some((function_named(name)?, args, alias)))
        else {
            return Ok(RelationPlanning::Original(Box::new(with_calls_for_lists(relation))));
        };
        let session = session_of(context.context_provider())?;
        if session.table_functions().contains_key(function.signature.name) {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        let plan = Call { function, session, context }.plan(args)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

fn function_named(name: &ObjectName) -> Option<&'static Function> {
    let [name] = &name.0[..] else { return None };
    functions::find(&name.as_ident()?.value)
}

struct Call<'a> {
    function: &'static Function,
    session: Arc<SessionState>,
    context: &'a mut dyn RelationPlannerContext,
}

impl Call<'_> {
    fn plan(mut self, args: &[FunctionArg]) -> Result<LogicalPlan> {
        let Function { signature, .. } = self.function;

        let mut arguments = Vec::new();
        for (argument, value) in signature.bind_syntax(args)? {
            let FunctionArgExpr::Expr(expr) = value else {
                return plan_err!("{}: {value} cannot be an argument.", signature.name);
            };
            if matches!(argument.kind, Kind::Condition) {
                arguments.push((argument, Given::Condition(Syntax::new(expr.clone()))));
                continue;
            }
            let table = if matches!(argument.kind, Kind::Input) { self.table(expr)? } else { None };
            let given = table
                .map(Given::Table)
                .or_else(|| Some(Given::Value(self.value(expr)?, expr.to_string())));
            arguments.push((
                argument,
                given.ok_or_else(|| argument.refusal(signature.name, &expr.to_string()))?,
            ));
        }
        CallSite { function: self.function, arguments }.plan(self.session)
    }

    fn value(&mut self, expr: &Expr) -> Option<datafusion::logical_expr::Expr> {
        self.context.sql_to_expr(expr.clone(), &DFSchema::empty()).ok()
    }

    /// None for what may be a path.
    fn table(&mut self, expr: &Expr) -> Result<Option<LogicalPlan>> {
        Ok(Some(match expr {
            // The parser reads `(VALUES (1), (2))` in an argument as a call followed by tuples.
            Expr::Nested(first) if is_values(first) => {
                return self.table(&as_subquery(std::slice::from_ref(first))?);
            }
            Expr::Tuple(rows) if rows.first().is_some_and(is_values) => {
                return self.table(&as_subquery(rows)?);
            }
            Expr::Nested(inner) => return self.table(inner),
            Expr::Subquery(query) => {
                let subquery = query.clone();
                self.context.plan(TableFactor::Derived {
                    lateral: false,
                    subquery,
                    alias: None,
                    sample: None,
                })?
            }
            Expr::Identifier(name) => self.named_table(vec![name.clone()].into())?,
            Expr::CompoundIdentifier(names) => self.named_table(names.clone().into())?,
            // A table function, such as `random_points(1000, 2)`, unless it computes a path.
            Expr::Function(ast::Function {
                name,
                args: ast::FunctionArguments::List(list),
                ..
            }) if self.value(expr).is_none() => {
                let args = ast::TableFunctionArgs { args: list.args.clone(), settings: None };
                self.context.plan(table_factor(name.clone(), Some(args)))?
            }
            _ => return Ok(None),
        }))
    }

    /// The planner's own lookup knows CTEs, but only those tables that a `FROM` names.
    fn named_table(&mut self, name: ObjectName) -> Result<LogicalPlan> {
        self.context.plan(table_factor(name.clone(), None)).or_else(|_| {
            let name = self.context.object_name_to_table_reference(name)?;
            let Some(table) = wait_for(find_table(&self.session, name.clone()))? else {
                let (function, name) = (self.function.signature.name, name.to_quoted_string());
                return plan_err!(
                    "{function}: there is no table, view or CTE {name}. A path needs single quotes."
                );
            };
            LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()
        })
    }
}

async fn find_table(
    session: &SessionState,
    name: TableReference,
) -> Result<Option<Arc<dyn TableProvider>>> {
    match session.schema_for_ref(name.clone()) {
        Ok(schema) => schema.table(name.table()).await,
        Err(_) => Ok(None),
    }
}

fn is_values(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("values"))
}

/// Built from the syntax, since a text that is printed and parsed again may not stay one text.
fn as_subquery(rows: &[Expr]) -> Result<Expr> {
    let cells = |row: &Expr| match row {
        Expr::Function(ast::Function { args: ast::FunctionArguments::List(list), .. })
            if is_values(row) =>
        {
            let cells = list.args.iter().map(|cell| match cell {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(cell)) => Ok(cell.clone()),
                _ => plan_err!("{cell} is not a value."),
            });
            cells.collect()
        }
        Expr::Tuple(cells) => Ok(cells.clone()),
        cell => Ok(vec![cell.clone()]),
    };
    let rows = rows
        .iter()
        .map(|row| cells(row).map(ast::Parens::with_empty_span))
        .collect::<Result<_>>()?;
    let mut query = Parser::new(&GenericDialect).try_with_sql("VALUES (0)")?.parse_query()?;
    *query.body =
        ast::SetExpr::Values(ast::Values { explicit_row: false, value_keyword: false, rows });
    Ok(Expr::Subquery(query))
}

fn table_factor(name: ObjectName, args: Option<ast::TableFunctionArgs>) -> TableFactor {
    TableFactor::Table {
        name,
        args,
        alias: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}
