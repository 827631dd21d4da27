//! Refuses a path that still holds a `$NAME`, which would be read or written under that very name.

use std::collections::HashMap;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, TableFactor, Value,
    VisitorMut,
};

use super::syntax::{Flow, flow, visit};
use super::values::{Variables, lookup};
use crate::{Kind, Signature, signatures};

/// The script's texts that still hold a `$NAME`, each with that name.
#[derive(Default)]
pub(super) struct Unfilled(HashMap<String, String>);

impl Unfilled {
    pub fn insert(&mut self, text: String, name: String) {
        self.0.insert(text, name);
    }

    pub fn refuse_paths(&self, statement: &mut Statement, variables: &Variables) -> Result<()> {
        let mut paths = Paths { unfilled: self, variables };
        match statement {
            Statement::Explain(explain) => {
                return self.refuse_paths(&mut explain.statement, variables);
            }
            Statement::CopyTo(copy) => paths.check(&copy.target)?,
            Statement::CreateExternalTable(table) => {
                table.locations.iter().try_for_each(|path| paths.check(path))?
            }
            _ => {}
        }
        visit(statement, &mut paths)
    }
}

struct Paths<'a> {
    unfilled: &'a Unfilled,
    variables: &'a Variables,
}

impl Paths<'_> {
    fn check(&self, path: &str) -> Result<()> {
        match self.unfilled.0.get(path) {
            None => Ok(()),
            Some(name) if lookup(name, self.variables).is_some() => {
                plan_err!("${name} is filled only in single quotes. Write '{path}'.")
            }
            Some(name) => plan_err!(
                "${name} in '{path}' has no value. Pass --set {name}=..., or --set '{name}=${name}' if that is the path's own name."
            ),
        }
    }

    fn check_call(&self, function: &ObjectName, arguments: &[FunctionArg]) -> Result<()> {
        let Some(signature) = signature_of(function) else { return Ok(()) };
        // The planner has the words for a call that does not fit.
        let bound = signature.bind_syntax(arguments).unwrap_or_default().into_iter();
        bound
            .filter(|(it, _)| matches!(it.kind, Kind::Input | Kind::Path))
            .try_for_each(|(_, value)| self.check_argument(value))
    }

    fn check_argument(&self, argument: &FunctionArgExpr) -> Result<()> {
        let FunctionArgExpr::Expr(expr) = argument else { return Ok(()) };
        self.check_pieces(expr)
    }

    /// A path may be joined from pieces, while the texts of a subquery are data.
    fn check_pieces(&self, expr: &Expr) -> Result<()> {
        match expr {
            Expr::Value(value) => match &value.value {
                Value::SingleQuotedString(path) => self.check(path),
                _ => Ok(()),
            },
            Expr::Nested(inner) => self.check_pieces(inner),
            Expr::BinaryOp { left, right, .. } => {
                self.check_pieces(left).and(self.check_pieces(right))
            }
            Expr::Function(call) if call.name.to_string().to_lowercase().starts_with("concat") => {
                let FunctionArguments::List(list) = &call.args else { return Ok(()) };
                list.args.iter().try_for_each(|piece| match piece {
                    FunctionArg::Unnamed(piece) => self.check_argument(piece),
                    _ => Ok(()),
                })
            }
            _ => Ok(()),
        }
    }
}

impl VisitorMut for Paths<'_> {
    type Break = DataFusionError;

    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> Flow {
        let names = relation.0.iter().filter_map(|part| part.as_ident());
        let mut paths = names.map(|name| &name.value).filter(|it| it.contains(['.', '/', '\\']));
        flow(paths.try_for_each(|path| self.check(path)))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Flow {
        flow(match table {
            TableFactor::Table { name, args: Some(args), .. } => self.check_call(name, &args.args),
            TableFactor::Function { name, args, .. } => self.check_call(name, args),
            _ => Ok(()),
        })
    }

    /// A call that is another's input.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        if let Expr::Function(call) = expr
            && let FunctionArguments::List(list) = &call.args
        {
            return flow(self.check_call(&call.name, &list.args));
        }
        Flow::Continue(())
    }
}

fn signature_of(function: &ObjectName) -> Option<&'static Signature> {
    let name = &function.0.last()?.as_ident()?.value;
    signatures().find(|it| it.name.eq_ignore_ascii_case(name))
}
