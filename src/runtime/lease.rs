//! The operator whose open stream keeps an executor alive. However a query ends, the stream is
//! dropped, and the executor's memory and files go with it.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::executor::{Executor, RunId};
use super::placement::task_of;
use crate::common::{displayed_by_name, note, note_schema, operator_methods, properties};

/// What an executor can give a query.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub threads: usize,
    pub free_bytes: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Lease {
    pub run: RunId,
    pub executors: usize,
    /// The coordinator's, since steps themselves run with a batch size of 1.
    pub batch_size: usize,
}

/// Emits its executor's [`Offer`], and never ends.
#[derive(Clone, Debug)]
pub(crate) struct LeaseExec {
    pub(super) lease: Lease,
    properties: Arc<PlanProperties>,
}

impl LeaseExec {
    pub(super) fn new(lease: Lease) -> Self {
        Self { lease, properties: properties(note_schema(), 1) }
    }
}

displayed_by_name!(LeaseExec);

impl ExecutionPlan for LeaseExec {
    operator_methods!();

    fn name(&self) -> &str {
        "LeaseExec"
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (Lease { run, executors, batch_size }, number) = (self.lease, task_of(&context).0);
        if number >= executors {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::empty())));
        }
        let (holder, signal) = tokio::sync::watch::channel(());
        let executor = Executor::open(run, number, batch_size, signal, &context)?;
        let offer = note(&Offer {
            threads: executor.threads.current_num_threads(),
            free_bytes: executor.free_at_start,
        });
        let hold = async move {
            let _held = (executor, holder);
            std::future::pending().await
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::iter([offer]).chain(stream::once(hold)),
        )))
    }
}
