//! Lets one of DataFusion's operators read a stream that is open already.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;

use super::operator::{Plan, displayed_by_name, operator_methods, properties};

/// One partition, which can be run once. `known` holds its schema, and any order that its rows have.
pub(crate) fn feed(
    known: EquivalenceProperties,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Plan {
    let properties = PlanProperties::clone(&properties(known.schema().clone(), 1));
    Arc::new(FeedExec {
        properties: Arc::new(properties.with_eq_properties(known)),
        batches: Arc::new(Mutex::new(Some(batches.boxed()))),
    })
}

#[derive(Clone)]
struct FeedExec {
    batches: Arc<Mutex<Option<BoxStream<'static, Result<RecordBatch>>>>>,
    properties: Arc<PlanProperties>,
}

impl fmt::Debug for FeedExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

displayed_by_name!(FeedExec);

impl ExecutionPlan for FeedExec {
    operator_methods!();

    fn name(&self) -> &str {
        "FeedExec"
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.batches.lock().take();
        let batches = batches.ok_or_else(|| internal_datafusion_err!("a feed is read once"))?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
