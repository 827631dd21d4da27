//! Reads a call's arguments from its syntax.
//!
//! DataFusion's own table functions take neither named arguments nor subqueries, so these
//! functions are planned as relations.

use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, ObjectName, TableFactor,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use pknn_udfs::{Arguments, FUNCTIONS, Input, Kind, Signature, TextOptions, Value, widen_labels};

use super::clues::clues;
use super::listed_marks::with_marks_of_files;
use super::open_input::{find_table, session_of};
use super::table::table_for;
use super::volatile::refuse_repeats;
use crate::blocking::wait_for;
use crate::input::{FileTable, coerced};

#[derive(Debug)]
pub(crate) struct FunctionPlanner;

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
        let Some((signature, args, alias)) =
            call.and_then(|(name, args, alias)| Some((signature(name)?, args, alias)))
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let plan = Call { signature, context }.plan(args)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

fn signature(name: &ObjectName) -> Option<&'static Signature> {
    let [name] = &name.0[..] else { return None };
    let name = &name.as_ident()?.value;
    FUNCTIONS.iter().copied().find(|function| function.name.eq_ignore_ascii_case(name))
}

struct Call<'a> {
    signature: &'static Signature,
    context: &'a mut dyn RelationPlannerContext,
}

impl Call<'_> {
    fn plan(&mut self, args: &[FunctionArg]) -> Result<LogicalPlan> {
        let function = self.signature.name;
        let (mut names, mut exprs) = (Vec::new(), Vec::new());
        for arg in args {
            let (name, value) = match arg {
                FunctionArg::Unnamed(value) => (None, value),
                FunctionArg::Named { name, arg, .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
                    (Some(name.value.clone()), arg)
                }
                FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
            };
            let FunctionArgExpr::Expr(expr) = value else {
                return plan_err!("{function}: {value} cannot be an argument.");
            };
            names.push(name);
            exprs.push(expr);
        }
        let bound = self.signature.bind(&names)?.into_iter().zip(exprs);
        // Constants first, since some of them say how to read the inputs.
        let (inputs, constants): (Vec<_>, Vec<_>) =
            bound.partition(|(argument, _)| matches!(argument.kind, Kind::Input));
        let mut given = Vec::new();
        for (argument, expr) in constants {
            let value = self.constant(expr).and_then(|constant| argument.accept(&constant));
            given.push((
                argument.name,
                value.ok_or_else(|| argument.refusal(function, &expr.to_string()))?,
            ));
        }
        let constants = Arguments::new(self.signature, given.clone());
        let options = TextOptions::of(&constants)?;
        let has_model = inputs.iter().any(|(argument, _)| argument.name == "model");
        let infers_features =
            constants.takes("standardize") && constants.given("features").is_none() && !has_model;
        let (session, mut plans) = (session_of(self.context.context_provider())?, Vec::new());
        for (argument, expr) in inputs {
            let mut input = self
                .input(expr, &options)?
                .ok_or_else(|| argument.refusal(function, &expr.to_string()))?;
            input.plan = coerced(&session, with_marks_of_files(&session, input.plan)?)?;
            input.clues = clues(&session, &input.plan, infers_features && argument.name != "init")?;
            plans.push(input.plan.clone());
            let input = widen_labels(input, &constants)?;
            given.push((argument.name, Value::Input(Box::new(input))));
        }
        refuse_repeats(function, &plans)?;
        let table =
            table_for(&session, self.signature, &Arguments::new(self.signature, given), plans)?;
        // DataFusion takes scans of one name for the same rows, and would run one subquery for both.
        static CALLS: AtomicU64 = AtomicU64::new(1);
        let name = format!("{function}_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.alias(function)?.build()
    }

    fn constant(&mut self, expr: &Expr) -> Option<ScalarValue> {
        let no_columns = DFSchema::empty();
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
        let expr = self.context.sql_to_expr(expr.clone(), &no_columns).ok()?;
        simplifier.simplify(simplifier.coerce(expr, &no_columns).ok()?).ok()?.as_literal().cloned()
    }

    fn input(&mut self, expr: &Expr, options: &TextOptions) -> Result<Option<Input>> {
        let plan = match expr {
            // The parser reads `(VALUES (1), (2))` in an argument as a call followed by tuples.
            Expr::Nested(first) if is_values(first) => {
                return self.input(&as_subquery(std::slice::from_ref(first))?, options);
            }
            Expr::Tuple(rows) if rows.first().is_some_and(is_values) => {
                return self.input(&as_subquery(rows)?, options);
            }
            Expr::Nested(inner) => return self.input(inner, options),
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
            }) if self.constant(expr).is_none() => {
                let args = ast::TableFunctionArgs { args: list.args.clone(), settings: None };
                self.context.plan(table_factor(name.clone(), Some(args)))?
            }
            _ => {
                let path = self.constant(expr);
                return path
                    .as_ref()
                    .and_then(|path| path.try_as_str()?)
                    .map(|path| self.path(path, options))
                    .transpose();
            }
        };
        Ok(Some(Input { plan, path: None, clues: Default::default() }))
    }

    /// The planner's own lookup knows CTEs, but only those tables that a `FROM` names.
    fn named_table(&mut self, name: ObjectName) -> Result<LogicalPlan> {
        self.context.plan(table_factor(name.clone(), None)).or_else(|_| {
            let name = self.context.object_name_to_table_reference(name)?;
            let session = session_of(self.context.context_provider())?;
            let Some(table) = wait_for(find_table(&session, name.clone()))? else {
                let (function, name) = (self.signature.name, name.to_quoted_string());
                return plan_err!(
                    "{function}: there is no table, view or CTE {name}. A path needs single quotes."
                );
            };
            LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()
        })
    }

    fn path(&self, path: &str, options: &TextOptions) -> Result<Input> {
        let (session, prefix) =
            (session_of(self.context.context_provider())?, format!("{}: ", self.signature.name));
        wait_for(FileTable::open(&*session, &prefix, path, options))?.into_input(path)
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
