//! A checked call as a table that DataFusion can scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};

use super::deferred::DeferredExec;
use super::safe_filters::is_safe;
use crate::common::Plan;
use crate::functions::{CheckedCall, Function, Planned, RowOrder, Selection};
use crate::rows::sorted;
use crate::runtime::{CoordinatorExec, InOrder};

#[derive(Clone, Debug)]
pub(super) struct CallTable {
    pub function: &'static Function,
    pub call: Arc<dyn CheckedCall>,
    pub order: Option<RowOrder>,
    pub inputs: Vec<LogicalPlan>,
    /// Whether its model is the result of another call.
    pub awaits_a_call: bool,
    /// Whether it was checked with stand-ins for its parameters.
    pub is_trial: bool,
}

impl CallTable {
    pub async fn plan(&self, session: &dyn Session, mut selection: Selection) -> Result<Plan> {
        let (config, mut schema, width) =
            (session.config(), self.schema(), selection.columns.len());
        let order = self.order.as_ref().filter(|_| config.get_extension::<InOrder>().is_some());
        let keys = order.map(|order| order.prepare(&mut schema, &mut selection.columns));
        let schema = Arc::new(schema.project(&selection.columns)?);
        let plan = match self.call.plan(session, selection).await? {
            Planned::Rounds(algorithm) => {
                Arc::new(CoordinatorExec::new(algorithm, self.function.steps, schema, config))
            }
            Planned::Operator(plan) => plan,
        };
        sorted(plan, keys.unwrap_or_default(), width, config)
    }
}

#[async_trait]
impl TableProvider for CallTable {
    fn schema(&self) -> SchemaRef {
        self.call.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support =
            |filter: &&Expr| match self.call.takes_filters() && is_safe(filter, &self.schema()) {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Unsupported,
            };
        Ok(filters.iter().map(support).collect())
    }

    /// A limit stays outside: inside, it would change who is whose neighbour.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        if self.is_trial {
            return plan_err!(
                "{}: a parameter has no value. Use PREPARE and EXECUTE.",
                self.function.signature.name
            );
        }
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let selection = Selection { columns, filters: filters.to_vec() };
        match self.awaits_a_call {
            true => Ok(Arc::new(DeferredExec::new(self, session, selection).await?)),
            false => self.plan(session, selection).await,
        }
    }
}
