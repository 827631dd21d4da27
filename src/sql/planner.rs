//! Reads a call's arguments from its syntax.
//!
//! DataFusion's own table functions take neither named arguments nor subqueries, so these
//! functions are planned as relations.

use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::{DFSchema, Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, ObjectName, TableFactor,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use pknn_udfs::{Argument, Arguments, FUNCTIONS, Input, Kind, Signature, Value};

use super::open_input::{OPEN_INPUT, PATH, TABLE};
use super::table::table_for;
use crate::input::FileTable;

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
        let given = bound.map(|(argument, expr)| Ok((argument.name, self.value(argument, expr)?)));
        let given = given.collect::<Result<_>>()?;
        let job = (self.signature.plan)(&Arguments::new(self.signature, given))?;
        // DataFusion takes scans of one name for the same rows, and would run one subquery for both.
        static CALLS: AtomicU64 = AtomicU64::new(1);
        let name = format!("{function}_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        LogicalPlanBuilder::scan(name, provider_as_source(table_for(job)?), None)?
            .alias(function)?
            .build()
    }

    fn value(&mut self, argument: &Argument, expr: &Expr) -> Result<Value> {
        let value = match argument.kind {
            Kind::Input => self.input(expr)?.map(|input| Value::Input(Box::new(input))),
            _ => self.constant(expr).and_then(|constant| argument.accept(&constant)),
        };
        value.ok_or_else(|| argument.refusal(self.signature.name, &expr.to_string()))
    }

    fn constant(&mut self, expr: &Expr) -> Option<ScalarValue> {
        let no_columns = DFSchema::empty();
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
        let expr = self.context.sql_to_expr(expr.clone(), &no_columns).ok()?;
        simplifier.simplify(simplifier.coerce(expr, &no_columns).ok()?).ok()?.as_literal().cloned()
    }

    fn input(&mut self, expr: &Expr) -> Result<Option<Input>> {
        let plan = match expr {
            // The parser reads `(VALUES (1), (2))` in an argument as a call followed by tuples.
            Expr::Nested(first) if is_values(first) => return self.input(&as_subquery(expr)?),
            Expr::Tuple(items) if items.first().is_some_and(is_values) => {
                return self.input(&as_subquery(expr)?);
            }
            Expr::Nested(inner) => return self.input(inner),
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
                    .map(|path| self.path(path))
                    .transpose();
            }
        };
        Ok(Some(Input { plan, path: None, folder_columns: Vec::new() }))
    }

    /// The planner's own lookup knows CTEs, but only those tables that a `FROM` names.
    fn named_table(&mut self, name: ObjectName) -> Result<LogicalPlan> {
        self.context.plan(table_factor(name.clone(), None)).or_else(|_| {
            let name = self.context.object_name_to_table_reference(name)?;
            let args = vec![lit(self.signature.name), lit(TABLE), lit(name.to_quoted_string())];
            let source =
                self.context.context_provider().get_table_function_source(OPEN_INPUT, args)?;
            LogicalPlanBuilder::scan(name, source, None)?.build()
        })
    }

    fn path(&self, path: &str) -> Result<Input> {
        let args = vec![lit(self.signature.name), lit(PATH), lit(path)];
        let source = self.context.context_provider().get_table_function_source(OPEN_INPUT, args)?;
        let files = source_as_provider(&source)?.downcast_ref::<FileTable>().cloned();
        files
            .ok_or_else(|| internal_datafusion_err!("{OPEN_INPUT} is not pknn's"))?
            .into_input(path)
    }
}

fn is_values(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("values"))
}

fn as_subquery(expr: &Expr) -> Result<Expr> {
    Ok(Expr::Subquery(Parser::new(&GenericDialect).try_with_sql(&expr.to_string())?.parse_query()?))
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
