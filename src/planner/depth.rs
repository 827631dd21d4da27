//! Parses statements, and refuses one that is too deep to plan.
//!
//! The parser limits nested brackets, but builds `a + b + c + ..` in a loop. DataFusion then recurses over
//! that, and takes time in the square of its depth.

use std::ops::ControlFlow;
use std::thread;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::joins::as_laterals;
use crate::common::MAX_NESTING;

const MAX_DEPTH: usize = 1000;
/// The tables and CTEs that one query chains together.
const MAX_TABLES: usize = 250;
/// Even dropping a syntax tree recurses, so the stack must suit the longest chain that the tokens could be.
const STACK_BYTES_PER_TOKEN: usize = 512;
const LEAST_STACK_BYTES: usize = 16 << 20;

/// Parses a script's tokens. An expression or a chain of `UNION`s may be 1,000 levels deep, and a query
/// may have 250 tables and CTEs.
pub fn parse_statements(tokens: Vec<TokenWithSpan>) -> Result<Vec<Statement>> {
    check_brackets(&tokens)?;
    let builder =
        thread::Builder::new().stack_size(LEAST_STACK_BYTES + tokens.len() * STACK_BYTES_PER_TOKEN);
    let parse = move || {
        let statements: Vec<_> =
            DFParserBuilder::new(as_laterals(tokens)?).build()?.parse_statements()?.into();
        let refusal = statements.iter().try_for_each(|it| Depth::default().check(it)).break_value();
        refusal.map_or(Ok(statements), Err)
    };
    builder.spawn(parse)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Those of a type such as `INT[][]`, or of subscripts.
fn check_brackets(tokens: &[TokenWithSpan]) -> Result<()> {
    let tokens = tokens.iter().map(|it| &it.token);
    let (mut run, mut last) = (0, &Token::EOF);
    for token in tokens.filter(|it| !matches!(it, Token::Whitespace(_) | Token::Number(..))) {
        match (last, token) {
            (Token::RBracket, Token::LBracket) => run += 1,
            (Token::LBracket, Token::RBracket) => {}
            _ => run = 1,
        }
        if run > MAX_NESTING {
            return plan_err!("a type nests lists over {MAX_NESTING} deep, which is the limit.");
        }
        last = token;
    }
    Ok(())
}

#[derive(Default)]
struct Depth {
    levels: usize,
    tables: usize,
    /// What those were outside each query that is being visited.
    outer: Vec<[usize; 2]>,
}

type Flow = ControlFlow<DataFusionError>;

impl Depth {
    fn check(&mut self, statement: &Statement) -> Flow {
        match statement {
            Statement::Statement(statement) => statement.visit(self),
            Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
                query.visit(self)
            }
            Statement::Explain(explain) => self.check(&explain.statement),
            Statement::CreateExternalTable(create) => {
                create.columns.visit(self)?;
                create.order_exprs.visit(self)
            }
            Statement::CopyTo(_) | Statement::Reset(_) => Flow::Continue(()),
        }
    }

    fn descend(&mut self, levels: usize, tables: usize) -> Flow {
        (self.levels, self.tables) = (self.levels + levels, self.tables + tables);
        if self.levels > MAX_DEPTH {
            return Flow::Break(plan_datafusion_err!(
                "an expression or a chain of UNIONs is over {MAX_DEPTH} levels deep, which is the limit; each OR or + in a row is a level. Use IN (..), a list or a table, or put groups of terms in brackets."
            ));
        } else if self.tables > MAX_TABLES {
            return Flow::Break(plan_datafusion_err!(
                "a query has over {MAX_TABLES} tables and CTEs, which is the limit. Store some in a table first."
            ));
        }
        Flow::Continue(())
    }
}

impl Visitor for Depth {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, _: &Expr) -> Flow {
        self.descend(1, 0)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> Flow {
        self.levels -= 1;
        Flow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> Flow {
        self.outer.push([self.levels, self.tables]);
        let (mut pending, mut deepest, mut most_tables) = (vec![(&*query.body, 0)], 0, 0);
        while let Some((body, level)) = pending.pop() {
            deepest = deepest.max(level);
            match body {
                SetExpr::SetOperation { left, right, .. } => {
                    pending.extend([(&**left, level + 1), (&**right, level + 1)])
                }
                SetExpr::Select(select) => {
                    most_tables = select
                        .from
                        .iter()
                        .map(|it| 1 + it.joins.len())
                        .sum::<usize>()
                        .max(most_tables);
                }
                _ => {}
            }
        }
        let ctes = query.with.as_ref().map_or(0, |with| with.cte_tables.len());
        self.descend(deepest + query.pipe_operators.len(), most_tables + ctes)
    }

    fn post_visit_query(&mut self, _: &Query) -> Flow {
        [self.levels, self.tables] = self.outer.pop().unwrap_or_default();
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> Flow {
        let joins = match table {
            TableFactor::NestedJoin { table_with_joins, .. } => table_with_joins.joins.len(),
            _ => 0,
        };
        self.descend(1, joins)
    }

    fn post_visit_table_factor(&mut self, _: &TableFactor) -> Flow {
        self.levels -= 1;
        Flow::Continue(())
    }
}
