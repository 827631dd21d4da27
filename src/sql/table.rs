//! A checked call as a table that DataFusion can scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::Job;

use crate::algorithms;
use crate::blocking::wait_for;
use crate::federation::FederatedTable;
use crate::lanes::HeadExec;
use crate::random_points::{RandomPoints, RandomPointsExec};

pub(super) fn table_for(job: Job) -> Result<Arc<dyn TableProvider>> {
    let schema = match &job {
        Job::Neighbors(job) => job.schema.clone(),
        Job::Lof(job) => job.schema.clone(),
        Job::Dbscan(job) => job.schema.clone(),
        Job::Fit(job) => job.schema.clone(),
        Job::Apply(job) => job.schema.clone(),
        Job::Text(job) => job.schema.clone(),
        Job::ApplyText(job) => job.schema.clone(),
        Job::Balance(job) => job.schema.clone(),
        Job::Federated(job) => return Ok(Arc::new(wait_for(FederatedTable::open(job.clone()))?)),
        Job::RandomPoints(job) => job.schema(),
        Job::Constant(batch) => batch.schema(),
    };
    Ok(Arc::new(JobTable { job, schema }))
}

#[derive(Debug)]
struct JobTable {
    job: Job,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for JobTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// Filters and limits stay outside: inside, they would change who is whose neighbour.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let partitions = session.config().target_partitions();
        Ok(match &self.job {
            &Job::RandomPoints(job) => {
                Arc::new(RandomPointsExec::try_new(RandomPoints { job, columns, partitions })?)
            }
            Job::Constant(batch) => {
                let table = MemTable::try_new(self.schema(), vec![vec![batch.clone()]])?;
                table.scan(session, projection, &[], None).await?
            }
            job => {
                let algorithm = algorithms::plan(session, job, columns).await?;
                Arc::new(HeadExec::new(algorithm, session.config()))
            }
        })
    }
}
