//! Fills the command's tables in an order that no thread count changes, since a call may number
//! their rows.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{
    DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableType, WriteOp, col,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{TryStreamExt, stream};

use crate::common::{Plan, displayed_by_name, operator_methods, properties};
use crate::functions::plain_columns;
use crate::rows::{coerced, in_order, sorted};

/// The same statement. Other than `CREATE TABLE AS` and `INSERT`, it is unchanged.
pub(super) fn with_rows_in_order(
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
    // A table's columns have no qualifiers, so they go by position.
    let own_name = |at: usize| format!("c{at}");
    let columns = || plan.schema().columns().into_iter().enumerate();
    let inner = columns().map(|(at, column)| Expr::Column(column).alias(own_name(at)));
    let outer = columns().map(|(at, it)| col(own_name(at)).alias_qualified(it.relation, it.name));
    let table = InOrder(LogicalPlanBuilder::from(plan.clone()).project(inner)?.build()?);
    LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(table)), None)?
        .project(outer)?
        .build()
}

/// A query whose rows come in one order. The calls in it still use every thread.
#[derive(Debug)]
struct InOrder(LogicalPlan);

impl InOrder {
    /// Whether its rows have no order to keep, so that it may use every thread and be sorted.
    fn can_be_sorted(&self) -> Result<bool> {
        use LogicalPlan::{Aggregate, Distinct, Join, Limit, Sort, Window};
        let (plan, schema) = (&self.0, self.schema());
        Ok(plan.exists(|it| Ok(matches!(it, Aggregate(_) | Distinct(_) | Join(_) | Window(_))))?
            && !plan.exists(|it| Ok(matches!(it, Sort(_) | Limit(_))))?
            && plain_columns(&schema).count() == schema.fields().len())
    }
}

#[async_trait]
impl TableProvider for InOrder {
    fn schema(&self) -> SchemaRef {
        self.0.schema().inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        let width = self.schema().fields().len();
        if projection.is_some_and(|columns| columns.len() < width) {
            return internal_err!("a new table takes all the columns of its query");
        }
        let plan = match self.can_be_sorted()? {
            true => {
                let plan = session.create_physical_plan(&self.0).await?;
                sorted(plan, (0..width).collect(), width, session.config())?
            }
            false => in_order(session)?.create_physical_plan(&self.0).await?,
        };
        Ok(Arc::new(InOrderExec { properties: properties(plan.schema(), 1), plan }))
    }
}

/// Keeps a plan from the optimiser, which would spread its rows over partitions again.
#[derive(Clone, Debug)]
struct InOrderExec {
    plan: Plan,
    properties: Arc<PlanProperties>,
}

displayed_by_name!(InOrderExec);

impl ExecutionPlan for InOrderExec {
    operator_methods!();

    fn name(&self) -> &str {
        "InOrderExec"
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = (0..self.plan.output_partitioning().partition_count()).map({
            let plan = self.plan.clone();
            move |partition| plan.execute(partition, context.clone())
        });
        let batches = stream::iter(partitions).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
