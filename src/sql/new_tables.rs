//! Fills the command's tables in an order that no thread count changes, since a call may number
//! their rows.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, Result};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableType, WriteOp,
};
use datafusion::physical_plan::ExecutionPlan;

use super::row_order::{InOrderExec, plain_columns};
use crate::input::{coerced, in_order};

/// The same statement. Other than `CREATE TABLE AS` and `INSERT`, it is unchanged.
pub(crate) fn with_rows_in_order(
    session: &SessionState,
    mut statement: LogicalPlan,
) -> Result<LogicalPlan> {
    let rows = match &mut statement {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => &mut create.input,
        LogicalPlan::Dml(insert) if matches!(insert.op, WriteOp::Insert(_)) => &mut insert.input,
        _ => return Ok(statement),
    };
    // An id settles all that an order would.
    if !rows.schema().fields().iter().any(|field| field.name().eq_ignore_ascii_case("id")) {
        *rows = Arc::new(ordered(coerced(session, LogicalPlan::clone(rows))?)?);
    }
    Ok(statement)
}

fn ordered(plan: LogicalPlan) -> Result<LogicalPlan> {
    use LogicalPlan::{Aggregate, Distinct, Join, Limit, Sort, Window};
    let shuffles =
        plan.exists(|node| Ok(matches!(node, Aggregate(_) | Distinct(_) | Join(_) | Window(_))))?;
    let has_order = plan.exists(|node| Ok(matches!(node, Sort(_) | Limit(_))))?;
    let columns = plan.schema().columns();
    // Such rows have no order to keep, and sorting them leaves the query all its threads.
    if shuffles && !has_order && plain_columns(plan.schema().as_arrow()).count() == columns.len() {
        let keys = columns.into_iter().map(|column| Expr::Column(column).sort(true, false));
        return LogicalPlanBuilder::from(plan).sort(keys)?.build();
    }
    let names = columns.into_iter().enumerate().map(|(at, column)| {
        Expr::Column(Column::from_name(format!("c{at}")))
            .alias_qualified(column.relation, column.name)
    });
    let numbered = plan.schema().columns().into_iter().enumerate();
    let numbered = numbered.map(|(at, column)| Expr::Column(column).alias(format!("c{at}")));
    let table = Sequential(LogicalPlanBuilder::from(plan).project(numbered)?.build()?);
    LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(table)), None)?
        .project(names)?
        .build()
}

/// A query that is read in one sequence. The calls in it still use every thread.
#[derive(Debug)]
struct Sequential(LogicalPlan);

#[async_trait]
impl TableProvider for Sequential {
    fn schema(&self) -> SchemaRef {
        self.0.schema().inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        _all_columns: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(InOrderExec::new(in_order(session)?.create_physical_plan(&self.0).await?)))
    }
}
