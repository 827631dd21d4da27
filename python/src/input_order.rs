//! Lets a plain query of one table, or of calls on it, come back in that table's order.
//!
//! The table's positions are carried through as a column. So the query must have nothing that one more
//! column would change, such as `DISTINCT` or a subquery of that table.

use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArguments, GroupByExpr,
    Ident, ObjectName, OrderBy, OrderByKind, SelectItem, SetExpr, TableAlias, TableFactor, Value,
};

use crate::tables::POSITION;

/// The query with columns to sort by, named [`POSITION`] and a number, and the name of the table.
pub fn with_positions(statement: &Statement) -> Option<(Statement, String)> {
    let Statement::Statement(mut statement) = statement.clone() else { return None };
    let ast::Statement::Query(query) = &mut *statement else { return None };
    let is_plain =
        query.with.is_none() && query.order_by.is_none() && query.pipe_operators.is_empty();
    let SetExpr::Select(select) = &mut *query.body else { return None };
    let is_ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let [from] = &mut select.from[..] else { return None };
    if !(is_plain
        && is_ungrouped
        && select.distinct.is_none()
        && select.into.is_none()
        && from.joins.is_empty())
    {
        return None;
    }
    let TableFactor::Table { name, args, alias, .. } = &mut from.relation else { return None };
    let (mut keys, table) = (
        vec![POSITION],
        match args {
            _ if alias.as_ref().is_some_and(|it| !it.columns.is_empty()) => return None,
            Some(call) => substitute(name, &mut call.args, true)?,
            None => {
                let own = only_part(name)?.clone();
                *name = vec![Ident::new(POSITION)].into();
                alias.get_or_insert(TableAlias {
                    explicit: true,
                    name: own.clone(),
                    columns: Vec::new(),
                    at: None,
                });
                own
            }
        },
    );
    if let Some(call) = args.as_mut().filter(|_| takes(name, "keep")) {
        keep_positions(&mut call.args)?;
        keys.push("rank");
    }
    let mut order = Vec::new();
    for (number, key) in keys.into_iter().enumerate() {
        let (expr, alias) =
            (Expr::Identifier(Ident::new(key)), Ident::new(format!("{POSITION}{number}")));
        order.push(alias.clone().into());
        select.projection.push(SelectItem::ExprWithAlias { expr, alias });
    }
    // The order must choose the rows, and not only arrange them.
    if query.limit_clause.is_some() || query.fetch.is_some() {
        query.order_by = Some(OrderBy { kind: OrderByKind::Expressions(order), interpolate: None });
    }
    Some((Statement::Statement(statement), IdentNormalizer::new(true).normalize(table)))
}

fn only_part(name: &ObjectName) -> Option<&Ident> {
    if let [part] = &name.0[..] { part.as_ident() } else { None }
}

fn takes(function: &ObjectName, argument: &str) -> bool {
    let signature = only_part(function)
        .and_then(|name| pknn::signatures().find(|it| it.name.eq_ignore_ascii_case(&name.value)));
    signature.is_some_and(|it| it.all_arguments().any(|it| it.name == argument))
}

/// The value of the argument with one of these names.
fn named<'a>(call: &'a mut [FunctionArg], names: &[&str]) -> Option<&'a mut FunctionArgExpr> {
    call.iter_mut().find_map(|argument| match argument {
        FunctionArg::Named { name, arg, .. }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
            names.iter().any(|it| it.eq_ignore_ascii_case(&name.value)).then_some(arg)
        }
        _ => None,
    })
}

/// Replaces the table beneath per-row calls, and perhaps one join, with its form that has positions.
fn substitute(function: &ObjectName, call: &mut [FunctionArg], may_join: bool) -> Option<Ident> {
    let first = match call {
        _ if !(takes(function, "prefix") || (may_join && takes(function, "keep"))) => return None,
        [FunctionArg::Unnamed(first), ..] => first,
        _ => named(call, &["input", "queries"])?,
    };
    match first {
        FunctionArgExpr::Expr(Expr::Identifier(table)) => {
            Some(std::mem::replace(table, Ident::new(POSITION)))
        }
        FunctionArgExpr::Expr(Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            ..
        })) => substitute(name, &mut list.args, false),
        _ => None,
    }
}

fn keep_positions(call: &mut Vec<FunctionArg>) -> Option<()> {
    let position = Expr::value(Value::SingleQuotedString(POSITION.into()));
    match named(call, &["keep"]) {
        Some(FunctionArgExpr::Expr(Expr::Array(kept))) => kept.elem.push(position),
        Some(FunctionArgExpr::Expr(one @ Expr::Value(_))) => {
            *one = Expr::Array(ast::Array { elem: vec![one.clone(), position], named: false })
        }
        Some(_) => return None,
        None => call.push(FunctionArg::Named {
            name: Ident::new("keep"),
            arg: FunctionArgExpr::Expr(position),
            operator: FunctionArgOperator::RightArrow,
        }),
    }
    Some(())
}
