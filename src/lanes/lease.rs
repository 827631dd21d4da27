//! The operator whose open stream keeps a site alive. However a query ends, the stream is
//! dropped, and the site's memory and files go with it.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::shuffle::{note, note_schema};
use super::site::{RunId, Site};
use crate::operator::{operator_methods, properties};

/// What a site can give a query.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub threads: usize,
    pub free_bytes: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Lease {
    pub run: RunId,
    pub sites: usize,
    /// The head's, since steps themselves run with a batch size of 1.
    pub batch_size: usize,
}

/// Emits its site's [`Offer`], and never ends.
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

impl DisplayAs for LeaseExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LeaseExec")
    }
}

impl ExecutionPlan for LeaseExec {
    operator_methods!();

    fn name(&self) -> &str {
        "LeaseExec"
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (Lease { run, sites, batch_size }, number) =
            (self.lease, DistributedTaskContext::from_ctx(&context).task_index);
        if number >= sites {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::empty())));
        }
        let (holder, signal) = tokio::sync::watch::channel(());
        let site = Site::open(run, number, batch_size, signal, &context)?;
        let offer = note(&Offer {
            threads: site.threads.current_num_threads(),
            free_bytes: site.free_at_start,
        });
        let hold = async move {
            let _held = (site, holder);
            std::future::pending().await
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::iter([offer]).chain(stream::once(hold)),
        )))
    }
}
