//! What a table function is to the planner.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use pknn_udfs::{Arguments, Signature};

use super::RowOrder;
use crate::common::Plan;
use crate::runtime::{Algorithm, StepLists};

#[derive(Debug)]
pub(crate) struct Function {
    pub signature: &'static Signature,
    /// All that its algorithm may run.
    pub steps: StepLists,
    pub check: Check,
}

/// Checks a call while its statement is planned. It may read what the result's columns depend on.
pub(crate) type Check = fn(&SessionState, &Arguments) -> Result<Arc<dyn CheckedCall>>;

/// A call whose arguments have passed every check.
#[async_trait]
pub(crate) trait CheckedCall: Any + Debug + Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// None for a result that has an order already.
    fn row_order(&self, arguments: &Arguments) -> Result<Option<RowOrder>> {
        RowOrder::usual(arguments, &self.schema()).map(Some)
    }

    /// Whether it makes use of [`Selection::filters`].
    fn takes_filters(&self) -> bool {
        false
    }

    /// Runs no other call, unless that is its `model` or `init`.
    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned>;
}

/// What a query takes from a result.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub columns: Vec<usize>,
    /// Rows that fail these may be left out. None of them is volatile, or can fail.
    pub filters: Vec<Expr>,
}

/// How a call's rows come about.
pub(crate) enum Planned {
    Rounds(Arc<dyn Algorithm>),
    /// Its rows have an order.
    Operator(Plan),
}

impl Planned {
    pub fn rounds(algorithm: impl Algorithm + 'static) -> Result<Self> {
        Ok(Self::Rounds(Arc::new(algorithm)))
    }
}
