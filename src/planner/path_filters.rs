//! Finds the `WHERE` clauses on each `FROM 'path'` in a statement's syntax.
//!
//! A table must give its columns before DataFusion shows it any filter, and so would have to open
//! every file. These filters only spare it that: the scan still gets its own.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{DFSchema, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, ExprWithAlias, JoinOperator, ObjectName, Select, TableFactor, Visit,
    Visitor,
};

pub(super) fn is_path(name: &str) -> bool {
    name.contains(['.', '/', '\\', '*'])
}

#[derive(Debug, Default)]
pub(super) struct PathFilters(HashMap<String, Mentions>);

#[derive(Debug, Default)]
struct Mentions {
    count: usize,
    /// Those that have a `WHERE`, each with its alias and conjuncts.
    filtered: Vec<(Option<ast::Ident>, Vec<ast::Expr>)>,
}

impl PathFilters {
    pub fn of(statement: &Statement) -> Self {
        let mut found = Self::default();
        let ControlFlow::Continue(()) = match statement {
            Statement::Statement(statement) => statement.visit(&mut found),
            Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
                query.visit(&mut found)
            }
            Statement::Explain(explain) => return Self::of(&explain.statement),
            _ => return found,
        };
        found.0.retain(|_, mentions| mentions.filtered.len() == mentions.count);
        found
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each mention of `path`, the conjuncts that need no column but those of its `folders`.
    pub fn on_folders(
        &self,
        state: &SessionState,
        path: &str,
        folders: &[FieldRef],
    ) -> Vec<Vec<Expr>> {
        let Some(mentions) = self.0.get(path) else { return vec![Vec::new()] };
        let names =
            IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization);
        let filters = mentions.filtered.iter().map(|(alias, conjuncts)| {
            let name = alias.clone().map_or(path.into(), |alias| names.normalize(alias));
            let schema = Schema::new(folders.to_vec());
            let schema =
                DFSchema::try_from_qualified_schema(TableReference::bare(name), &schema).ok();
            let plan = |expr: &ast::Expr| {
                let expr = ExprWithAlias { expr: expr.clone(), alias: None };
                state.create_logical_expr_from_sql_expr(expr, schema.as_ref()?).ok()
            };
            conjuncts.iter().filter_map(plan).collect()
        });
        filters.collect()
    }

    fn mentions(&mut self, name: &ObjectName) -> Option<&mut Mentions> {
        let [name] = &name.0[..] else { return None };
        let path = name.as_ident().map(|it| &it.value).filter(|it| is_path(it))?;
        Some(self.0.entry(path.clone()).or_default())
    }
}

impl Visitor for PathFilters {
    type Break = Infallible;

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Infallible> {
        if let Some(mentions) = self.mentions(name) {
            mentions.count += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        let Some(filter) = &select.selection else { return ControlFlow::Continue(()) };
        for table in select.from.iter().flat_map(never_padded) {
            if let TableFactor::Table { name, alias, .. } = table
                && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
                && let Some(mentions) = self.mentions(name)
            {
                mentions
                    .filtered
                    .push((alias.as_ref().map(|it| it.name.clone()), conjuncts(filter)));
            }
        }
        ControlFlow::Continue(())
    }
}

/// The tables whose rows no outer join replaces with NULLs, and which a `WHERE` therefore filters.
fn never_padded(from: &ast::TableWithJoins) -> Vec<&TableFactor> {
    let mut tables = vec![&from.relation];
    for join in &from.joins {
        match join.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                tables.push(&join.relation);
            }
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => {}
            _ => tables.clear(),
        }
    }
    tables
}

fn conjuncts(filter: &ast::Expr) -> Vec<ast::Expr> {
    let (mut pending, mut found) = (vec![filter], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr {
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                pending.extend([&**left, &**right]);
            }
            ast::Expr::Nested(inner) => pending.push(inner),
            other => found.push(other.clone()),
        }
    }
    found
}
