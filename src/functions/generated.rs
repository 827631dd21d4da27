//! The functions that read no input: `random_points` and `pknn_functions`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::random_points::RandomPointsCall;
use pknn_udfs::{Arguments, Signature, pknn_functions};

use super::{CheckedCall, Planned, RowOrder, Selection};
use crate::io::{RandomPoints, RandomPointsExec};

pub(super) fn check_random_points(
    _: &SessionState,
    arguments: &Arguments,
) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(RandomPointsCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for RandomPointsCall {
    fn schema(&self) -> SchemaRef {
        self.schema()
    }

    fn row_order(&self, _: &Arguments) -> Result<Option<RowOrder>> {
        Ok(None)
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let partitions = session.config().target_partitions();
        let settings = RandomPoints { call: *self, columns: selection.columns, partitions };
        Ok(Planned::Operator(Arc::new(RandomPointsExec::try_new(settings)?)))
    }
}

pub(super) fn catalog(
    functions: impl Iterator<Item = &'static Signature>,
) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(pknn_functions::table(&Vec::from_iter(functions))?))
}

#[async_trait]
impl CheckedCall for RecordBatch {
    fn schema(&self) -> SchemaRef {
        self.schema()
    }

    fn row_order(&self, _: &Arguments) -> Result<Option<RowOrder>> {
        Ok(None)
    }

    async fn plan(&self, _: &dyn Session, selection: Selection) -> Result<Planned> {
        let (rows, columns) = ([vec![self.clone()]], Some(selection.columns));
        Ok(Planned::Operator(MemorySourceConfig::try_new_exec(&rows, self.schema(), columns)?))
    }
}
