//! Every algorithm that runs on lanes, and their steps. A new one gets a line in each list.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{Result, internal_err};
use pknn_udfs::Job;

use crate::balance::{self, Balancing};
use crate::clustering::{self, Applying, Fitting};
use crate::density::{self, Dbscan, Lof};
use crate::lanes::{Algorithm, StepDecoder};
use crate::lsh::{self, HashedJoin};
use crate::neighbors::{self, NeighborJoin};
use crate::text::{self, ApplyingText, FittingText};
use crate::{cells, input, search};

/// A step that is missing here still runs in one process, and fails only on workers.
pub(crate) const STEPS: &[&[StepDecoder]] = &[
    input::STEPS,
    cells::STEPS,
    search::STEPS,
    neighbors::STEPS,
    lsh::STEPS,
    density::STEPS,
    density::LOF_STEPS,
    density::DBSCAN_STEPS,
    clustering::STEPS,
    text::STEPS,
    balance::STEPS,
];

/// `columns` are those of the result that the query uses.
pub(crate) async fn plan(
    session: &dyn Session,
    job: &Job,
    columns: Vec<usize>,
) -> Result<Arc<dyn Algorithm>> {
    Ok(match job {
        Job::Neighbors(job) => {
            let exact = NeighborJoin::plan(session, job, columns).await?;
            match job.hashing {
                Some(hashing) => Arc::new(HashedJoin::new(exact, hashing)),
                None => Arc::new(exact),
            }
        }
        Job::Lof(job) => Arc::new(Lof::plan(session, job, columns).await?),
        Job::Dbscan(job) => Arc::new(Dbscan::plan(session, job, columns).await?),
        Job::Fit(job) => Arc::new(Fitting::plan(session, job, columns).await?),
        Job::Apply(job) => Arc::new(Applying::plan(session, job, columns).await?),
        Job::Text(job) => Arc::new(FittingText::plan(session, job, columns).await?),
        Job::ApplyText(job) => Arc::new(ApplyingText::plan(session, job, columns).await?),
        Job::Balance(job) => Arc::new(Balancing::plan(session, job, columns).await?),
        Job::Federated(_) | Job::RandomPoints(_) | Job::Constant(_) => {
            return internal_err!("that job runs on no lanes");
        }
    })
}
