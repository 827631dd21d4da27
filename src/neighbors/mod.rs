//! The exact k-nearest-neighbour self-join, in rounds over pivot cells.
//!
//! ```text
//! initial search       rows near a cell's border find k neighbours in their own cell, and send
//!                      the ball that holds them, a *bound*, to each cell that it crosses
//! support              those cells answer with their k nearest rows inside each ball
//! supplemental search  border rows look among these *support rows*; all rows are emitted
//! ```

mod found;
mod initial;
mod slices;
mod supplemental;
mod support;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::pknn::NeighborsJob;
use serde::{Deserialize, Serialize};

use self::initial::InitialSearch;
use self::supplemental::SupplementalSearch;
use self::support::Support;
use crate::cells::{CellId, Demand, Directory, Route, Sample, Split, make_cells};
use crate::input::{Rows, Scan, Source};
use crate::lanes::{
    Algorithm, AnyStep, Counter, Head, Mailbox, Nothing, Step, StepDecoder, Topic, Workspace,
    decoder,
};

pub(crate) const STEPS: &[StepDecoder] =
    &[decoder::<InitialSearch>(), decoder::<Support>(), decoder::<SupplementalSearch>()];

/// What the three search steps share.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Search {
    k: usize,
    directory: Arc<Directory>,
    workspace: Workspace,
}

/// A cell's core rows, in tree order.
fn indexed(cell: CellId) -> Mailbox<Rows> {
    Mailbox::new(Topic::Indexed).cell(cell.0)
}

#[derive(Debug)]
pub(crate) struct NeighborJoin {
    job: NeighborsJob,
    source: Source,
    /// The output columns that the query uses.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl NeighborJoin {
    pub async fn plan(
        session: &dyn Session,
        job: &NeighborsJob,
        columns: Vec<usize>,
    ) -> Result<Self> {
        let source = Source::plan(session, &job.input, &job.layout).await?;
        Ok(Self {
            job: job.clone(),
            source,
            schema: Arc::new(job.schema.project(&columns)?),
            columns,
        })
    }
}

#[async_trait]
impl Algorithm for NeighborJoin {
    fn name(&self) -> &'static str {
        "PknnExec"
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let job = &self.job;
        let id = job.layout.id.map_or("row number", |at| job.input.plan.schema().field(at).name());
        vec![
            ("k", job.k.to_string()),
            ("features", format!("[{}]", job.feature_names().join(", "))),
            ("id", id.into()),
            ("metric", "euclidean".into()),
            ("pivots", job.pivots.map_or("auto".into(), |pivots| pivots.to_string())),
        ]
    }

    fn steps(&self) -> Vec<&'static str> {
        vec![
            Scan::NAME,
            Sample::NAME,
            Route::NAME,
            Split::NAME,
            InitialSearch::NAME,
            Support::NAME,
            SupplementalSearch::NAME,
        ]
    }

    fn counters(&self) -> &'static [Counter] {
        use Counter::*;
        &[Rows, UnusableRows, Cells, EarlyRows, BoundsSent, SupportRows, DistancesComputed]
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        vec![self.source.plan.clone()]
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let job = &self.job;
        let loaded = Scan::load(head, &self.source, job.seed).await?;
        if loaded.rows < 2 {
            return Ok(Arc::new(Nothing));
        }
        let (k, dims) = (job.k.min(loaded.rows as usize - 1), job.layout.features.len());
        let id_bytes = (loaded.bytes / loaded.rows) as usize - dims * size_of::<f64>();
        let demand = Demand {
            dims,
            k,
            pivots: job.pivots,
            seed: job.seed,
            least_workspace: slices::least_workspace(k, id_bytes),
            purpose: format!("k = {k} with ids of {id_bytes} bytes"),
        };
        let (directory, workspace) = make_cells(head, loaded, &demand).await?;
        let search = Search { k, directory, workspace };
        head.run(InitialSearch(search.clone())).await?;
        head.run(Support(search.clone())).await?;
        Ok(Arc::new(SupplementalSearch { search, columns: self.columns.clone() }))
    }
}
