//! The runtime's own steps.

use datafusion::common::{Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};

use super::partition::Envelope;
use super::{Partition, Step, StepKind, Workspace, steps};
use crate::common::split_trailer;

pub(super) const UPKEEP: &[StepKind] = steps![Claim, Finish];

/// Resizes every partition's workspace.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(super) wanted: Workspace,
}

impl Step for Claim {
    const NAME: &str = "ClaimExec";
    type Report = Workspace;

    fn run(&self, partition: &Partition) -> Result<Workspace> {
        // An executor's first partition claims for all, so that they get equal shares.
        let partitions = partition.operator.run.per_executor;
        if partition.id.0.is_multiple_of(partitions) {
            partition.executor.claim(self.wanted, partitions)
        } else {
            Ok(self.wanted)
        }
    }
}

/// Brings back the last step's report and counters, and so proves that every partition finished it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finish;

impl Step for Finish {
    const NAME: &str = "FinishExec";
    type Report = Vec<u8>;

    fn run(&self, partition: &Partition) -> Result<Vec<u8>> {
        let report = partition.resident().last_report.lock().take();
        let report = report.ok_or_else(|| {
            exec_datafusion_err!("pknn: partition {} stopped before its last row.", partition.id.0)
        })?;
        let (report, Envelope { counts, .. }) = split_trailer(&report)?;
        *partition.ledger.counts.lock() = counts;
        Ok(report.to_vec())
    }
}
