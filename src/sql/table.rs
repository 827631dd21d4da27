//! A checked call as a table that DataFusion can scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::{Arguments, Job, Signature};

use super::row_order::RowOrder;
use crate::algorithms;
use crate::blocking::wait_for;
use crate::federation::FederatedTable;
use crate::input::sorted;
use crate::lanes::{HeadExec, InOrder};
use crate::random_points::{RandomPoints, RandomPointsExec};
use crate::text::mark_vocabulary;

/// `inputs` are the plans of the call's inputs.
pub(super) fn table_for(
    session: &SessionState,
    signature: &Signature,
    arguments: &Arguments,
    inputs: Vec<LogicalPlan>,
) -> Result<Arc<dyn TableProvider>> {
    let mut job = (signature.plan)(arguments)?;
    if let Job::ApplyText(job) = &mut job {
        wait_for(mark_vocabulary(session, job))?;
    }
    let schema = match &job {
        Job::Federated(job) => return Ok(Arc::new(wait_for(FederatedTable::open(job.clone()))?)),
        Job::RandomPoints(job) => job.schema(),
        Job::Constant(batch) => batch.schema(),
        job => {
            job.schema().cloned().ok_or_else(|| internal_datafusion_err!("a job has no schema"))?
        }
    };
    Ok(Arc::new(JobTable { order: RowOrder::of(&job, arguments)?, job, schema, inputs }))
}

#[derive(Debug)]
pub(super) struct JobTable {
    pub job: Job,
    pub inputs: Vec<LogicalPlan>,
    schema: SchemaRef,
    order: Option<RowOrder>,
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
        let mut columns =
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
                let (mut job, width) = (job.clone(), columns.len());
                let order = self
                    .order
                    .as_ref()
                    .filter(|_| session.config().get_extension::<InOrder>().is_some());
                let keys =
                    order.map(|order| order.prepare(&mut job, &mut columns)).unwrap_or_default();
                let algorithm = algorithms::plan(session, &job, columns).await?;
                sorted(
                    Arc::new(HeadExec::new(algorithm, session.config())),
                    keys,
                    width,
                    session.config(),
                )?
            }
        })
    }
}
