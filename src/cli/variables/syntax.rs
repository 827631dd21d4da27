//! Walks DataFusion's statements, which wrap the parser's but take no visitor.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};

pub(super) type Flow = ControlFlow<DataFusionError>;

pub(super) fn flow(outcome: Result<()>) -> Flow {
    outcome.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

pub(super) fn visit(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = DataFusionError>,
) -> Result<()> {
    let flow = match statement {
        Statement::Statement(statement) => statement.visit(visitor),
        Statement::CopyTo(CopyToStatement { source, .. }) => match source {
            CopyToSource::Query(query) => query.visit(visitor),
            CopyToSource::Relation(name) => visitor.pre_visit_relation(name),
        },
        Statement::Explain(explain) => return visit(&mut explain.statement, visitor),
        Statement::CreateExternalTable(_) | Statement::Reset(_) => return Ok(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}
