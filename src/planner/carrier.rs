//! Passes values through DataFusion where it takes only tables.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, TableType};

use crate::common::{Plan, state_of};

pub(super) const LEND_SESSION: &str = "__pknn_lend_session";

/// A relation planner has no session but a table function does, so the planner calls this one.
#[derive(Debug)]
pub(super) struct LendSession;

/// Passes for a table, but is never read.
#[derive(Debug)]
pub(super) struct Carrier<T>(pub T);

impl TableFunctionImpl for LendSession {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(Carrier(Arc::new(state_of(args.session())?.clone()))))
    }
}

#[async_trait]
impl<T: Debug + Send + Sync + 'static> TableProvider for Carrier<T> {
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
    ) -> Result<Plan> {
        plan_err!("this table is internal to pknn.")
    }
}

pub(super) fn session_of(provider: &dyn ContextProvider) -> Result<Arc<SessionState>> {
    let lent = source_as_provider(&provider.get_table_function_source(LEND_SESSION, Vec::new())?)?;
    let session = lent.downcast_ref().map(|it: &Carrier<Arc<SessionState>>| it.0.clone());
    session.ok_or_else(|| internal_datafusion_err!("{LEND_SESSION} is not pknn's"))
}
