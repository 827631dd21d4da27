//! Lends the session to the planner. A relation planner has none but a table function does, so the
//! planner calls this one.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, internal_datafusion_err, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

pub(crate) const OPEN_INPUT: &str = "__pknn_open_input";

#[derive(Debug)]
pub(crate) struct OpenInput;

/// Passes for a table only on its way to the planner.
#[derive(Debug)]
struct Lent(Arc<SessionState>);

impl TableFunctionImpl for OpenInput {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let state = args.session().as_any().downcast_ref::<SessionState>();
        let state = state.ok_or_else(|| internal_datafusion_err!("pknn needs a SessionState"))?;
        Ok(Arc::new(Lent(Arc::new(state.clone()))))
    }
}

#[async_trait]
impl TableProvider for Lent {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!("{OPEN_INPUT} is internal to pknn.")
    }
}

pub(super) fn session_of(provider: &dyn ContextProvider) -> Result<Arc<SessionState>> {
    let lent = source_as_provider(&provider.get_table_function_source(OPEN_INPUT, Vec::new())?)?;
    let session = lent.downcast_ref().map(|Lent(session)| session.clone());
    session.ok_or_else(|| internal_datafusion_err!("{OPEN_INPUT} is not pknn's"))
}

pub(super) async fn find_table(
    session: &SessionState,
    name: TableReference,
) -> Result<Option<Arc<dyn TableProvider>>> {
    match session.schema_for_ref(name.clone()) {
        Ok(schema) => schema.table(name.table()).await,
        Err(_) => Ok(None),
    }
}
