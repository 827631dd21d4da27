//! Plans `SELECT * FROM one_table` without a projection, which takes DataFusion time in the square of
//! its columns: 20 seconds for 10,000.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, Query, SelectItem, SetExpr, Value};

/// If the statement shows or copies the whole rows of one table, the same with a constant for its `*`.
pub(super) fn without_star(statement: &Statement) -> Option<Statement> {
    let mut changed = statement.clone();
    let query = match &mut changed {
        Statement::CopyTo(CopyToStatement {
            source: CopyToSource::Query(query),
            partitioned_by,
            ..
        }) => {
            partitioned_by.clear();
            query
        }
        Statement::Statement(statement) => match &mut **statement {
            ast::Statement::Query(query) => query,
            _ => return None,
        },
        _ => return None,
    };
    let Query { body, order_by: None, limit_clause: None, fetch: None, pipe_operators, .. } =
        &mut **query
    else {
        return None;
    };
    let SetExpr::Select(select) = &mut **body else { return None };
    let is_plain = pipe_operators.is_empty()
        && matches!(&select.projection[..], [star @ SelectItem::Wildcard(_)] if star.to_string() == "*")
        && matches!(&select.from[..], [table] if table.joins.is_empty() && matches!(table.relation, ast::TableFactor::Table { .. }))
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && (select.distinct.is_none() && select.having.is_none() && select.qualify.is_none())
        && (select.into.is_none() && select.distribute_by.is_empty());
    select.projection = vec![SelectItem::UnnamedExpr(ast::Expr::value(Value::Null))];
    is_plain.then_some(changed)
}

/// Takes the plan of such a statement, and gives that of the `original`.
pub(super) fn with_whole_rows(plan: LogicalPlan, original: &Statement) -> Result<LogicalPlan> {
    match (plan, original) {
        (LogicalPlan::Copy(mut copy), Statement::CopyTo(written)) => {
            copy.input = Arc::new(with_whole_rows(Arc::unwrap_or_clone(copy.input), original)?);
            for name in &written.partitioned_by {
                copy.input.schema().field_with_unqualified_name(name)?;
                copy.partition_by.push(name.clone());
            }
            Ok(LogicalPlan::Copy(copy))
        }
        (LogicalPlan::Projection(constant), _) => Ok(Arc::unwrap_or_clone(constant.input)),
        (other, _) => internal_err!("a constant was planned as {}", other.display()),
    }
}
