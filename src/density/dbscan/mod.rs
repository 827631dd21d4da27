//! DBSCAN (Ester, Kriegel, Sander and Xu, 1996), without storing a neighbourhood.
//!
//! ```text
//! cores    count within eps; join each cell's cores into *parts*; cores follow the support rows
//! links    find which parts touch those of other cells; give border rows their nearest core's part
//! head     merges the linked parts into clusters
//! numbers  rank the clusters' names, in three rounds
//! emit     stream the rows
//! ```

mod cores;
mod emit;
mod links;
mod names;
mod numbers;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::density::DbscanJob;

use self::cores::FindCores;
use self::emit::EmitClusters;
use self::links::FindLinks;
use self::numbers::{RankNames, SendNames, SendNumbers, number_clusters};
use super::locations::{self, Collapse, Stands};
use crate::cells::make_cells;
use crate::input::{Leftovers, Loaded};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step, StepDecoder, decoder};
use crate::per_row::PerRow;
use crate::search::{COUNTERS, InitialSearch, Inputs, Kept, Limits, Search, SendSupport};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<FindCores>(),
    decoder::<FindLinks>(),
    decoder::<SendNames>(),
    decoder::<RankNames>(),
    decoder::<SendNumbers>(),
    decoder::<EmitClusters>(),
];

#[derive(Debug)]
pub(crate) struct Dbscan {
    job: DbscanJob,
    inputs: Inputs,
    output: PerRow,
    schema: SchemaRef,
}

impl Dbscan {
    /// `columns` are those of the result that the query uses.
    pub async fn plan(session: &dyn Session, job: &DbscanJob, columns: Vec<usize>) -> Result<Self> {
        let (output, kept) = PerRow::plan(&job.space.base, &columns);
        let inputs =
            Inputs::plan(session, &job.space, Kept { base: kept, ..Kept::default() }, true).await?;
        Ok(Self {
            job: job.clone(),
            inputs,
            output,
            schema: Arc::new(job.schema.project(&columns)?),
        })
    }

    /// Runs the rounds up to the last, unless there is no usable row.
    async fn cluster(&self, head: &Head, rows: &Loaded) -> Result<Option<Search>> {
        if rows.totals.rows == 0 {
            return Ok(None);
        }
        let (directory, workspace) =
            make_cells(head, rows, None, &self.inputs.demand(rows, None, None, None)).await?;
        let search = Search {
            limits: Limits::within(None, self.job.eps),
            is_self_join: true,
            neighbor_labels: locations::LABELS,
            remembers_support: true,
            directory,
            workspace,
        };
        head.run(Collapse {
            search: search.clone(),
            stands: Stands::CountAndId,
            keeps_members: true,
        })
        .await?;
        search.exchange(head, self.job.space.support, None, true).await?;
        head.run(FindCores { search: search.clone(), min_samples: self.job.min_samples as u32 })
            .await?;
        let reports = head.run(FindLinks::new(&search)).await?;
        number_clusters(head, search.directory.clone(), reports).await?;
        Ok(Some(search))
    }
}

#[async_trait]
impl Algorithm for Dbscan {
    fn name(&self) -> &'static str {
        "DbscanExec"
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let DbscanJob { eps, min_samples, .. } = self.job;
        self.inputs.settings([
            ("eps", Some(eps.to_string())),
            ("min_samples", Some(min_samples.to_string())),
        ])
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = self.inputs.steps();
        steps.extend([
            Collapse::NAME,
            InitialSearch::NAME,
            SendSupport::NAME,
            FindCores::NAME,
            FindLinks::NAME,
        ]);
        steps.extend([SendNames::NAME, RankNames::NAME, SendNumbers::NAME, EmitClusters::NAME]);
        steps
    }

    fn counters(&self) -> &'static [Counter] {
        COUNTERS
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        self.inputs.plans()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (rows, _) = self.inputs.load(head).await?;
        let search = self.cluster(head, &rows).await?;
        Ok(Arc::new(EmitClusters {
            search,
            output: self.output.clone(),
            leftovers: Leftovers::new(&rows, None),
        }))
    }
}
