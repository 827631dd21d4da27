//! The runtime's own steps.

use datafusion::common::{Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};

use super::block::split_trailer;
use super::lane::Envelope;
use super::{Lane, Step, Workspace};

/// Resizes every lane's workspace.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(super) wanted: Workspace,
}

impl Step for Claim {
    const NAME: &str = "ClaimExec";
    type Report = Workspace;

    fn run(&self, lane: &Lane) -> Result<Workspace> {
        // A site's first lane claims for all, so that they get equal shares.
        let lanes = lane.operator.run.lanes_per_site;
        if lane.id.0.is_multiple_of(lanes) {
            lane.site.claim(self.wanted, lanes)
        } else {
            Ok(self.wanted)
        }
    }
}

/// Brings back the last step's report and counters, and so proves that every lane finished it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finish;

impl Step for Finish {
    const NAME: &str = "FinishExec";
    type Report = Vec<u8>;

    fn run(&self, lane: &Lane) -> Result<Vec<u8>> {
        let report = lane.resident().last_report.lock().take();
        let report = report.ok_or_else(|| {
            exec_datafusion_err!("pknn: lane {} stopped before its last row.", lane.id.0)
        })?;
        let (report, Envelope { counts, .. }) = split_trailer(&report)?;
        for (counter, amount) in counts {
            lane.count(counter, amount as usize);
        }
        Ok(report.to_vec())
    }
}
