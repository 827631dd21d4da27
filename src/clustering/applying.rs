//! A call with a stored model: each batch is labelled as it is read, and nothing is kept.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use pknn_kernels::clustering::{Labeler, Model, unit_vectors};
use pknn_kernels::{Matrix, Metric, Points, normalize};
use pknn_udfs::clustering::ApplyJob;
use pknn_udfs::{Side, Vocabulary};
use serde::{Deserialize, Serialize};

use super::labelling::{Labelling, Members, RowOutput};
use super::tables::Models;
use crate::input::{Reading, Rows, Source, read_rows};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Lane, Step, Workspace};
use crate::per_row::PerRow;

/// A lane keeps the labelers of this many groups.
const MAX_LABELERS: usize = 1024;

#[derive(Debug)]
pub(crate) struct Applying {
    side: Side,
    source: Source,
    models: Arc<Models>,
    columns: PerRow,
    schema: SchemaRef,
}

impl Applying {
    /// `columns` are those of the result that the query uses.
    pub async fn plan(session: &dyn Session, job: &ApplyJob, columns: Vec<usize>) -> Result<Self> {
        let (models, side) = Models::read(session, job).await?;
        check_vocabulary(session, &side, &models).await?;
        let (per_row, kept) = PerRow::plan(&side, &columns);
        let (input, layout) = side.select(&kept)?;
        let reading =
            Reading { metric: models.description.metric, ..Reading::plain(&side, layout) };
        Ok(Self {
            source: Source::plan(session, &input, reading).await?,
            side,
            models: Arc::new(models),
            columns: per_row,
            schema: Arc::new(job.schema.project(&columns)?),
        })
    }
}

/// Rows are labelled as they stream by, so an inner `vectorize` first runs up to its first row.
async fn check_vocabulary(session: &dyn Session, side: &Side, models: &Models) -> Result<()> {
    let (own, fitted) = (side.vocabulary(), Vocabulary::parse(&models.description.vocabulary));
    if side.input.clues.has_calls && own.awaits_a_call() && !fitted.is_empty() {
        let first_row =
            LogicalPlanBuilder::from(side.select(&[])?.0.plan).limit(0, Some(1))?.build()?;
        collect(session.create_physical_plan(&first_row).await?, session.task_ctx()).await?;
    }
    own.check_model(&side.layout.function, &fitted)
}

#[async_trait]
impl Algorithm for Applying {
    fn name(&self) -> &'static str {
        "ModelExec"
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let algorithm = ("algorithm", self.side.layout.function.clone());
        [algorithm]
            .into_iter()
            .chain(super::settings(&self.side, self.models.description.metric))
            .collect()
    }

    fn steps(&self) -> Vec<&'static str> {
        vec![ApplyModel::NAME]
    }

    fn counters(&self) -> &'static [Counter] {
        &[Counter::Rows, Counter::UnusableRows]
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        vec![self.source.plan.clone()]
    }

    fn streamed_input(&self) -> Option<Arc<dyn ExecutionPlan>> {
        Some(self.source.plan.clone())
    }

    fn keeps_order(&self) -> bool {
        true
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        /// Has room for whole batches.
        const WANTED: Workspace = Workspace(16 << 20);
        let workspace = head.claim(WANTED, Workspace::LEAST, "applying a model").await?;
        let (columns, method) = (self.columns.clone(), self.models.description.method);
        Ok(Arc::new(ApplyModel {
            reading: self.source.reading.clone(),
            models: self.models.clone(),
            output: RowOutput { columns, method, workspace },
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ApplyModel {
    reading: Reading,
    models: Arc<Models>,
    output: RowOutput,
}

/// Counts of rows that got no label.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Unlabelled {
    unusable: usize,
    without_model: usize,
}

impl ApplyModel {
    /// Labels the `finite` rows that can be, and returns those.
    fn label<'a>(
        &'a self,
        lane: &Lane,
        rows: &Rows,
        mut finite: Vec<u32>,
        labelers: &mut HashMap<&'a [u8], Labeler>,
        unlabelled: &mut Unlabelled,
    ) -> Result<Vec<u32>> {
        let (mut labelling, mut labelled) =
            (Labelling::new(lane, &self.output, &rows.labels), Vec::new());
        let key = |row: &u32| rows.places.key(*row as usize);
        if rows.places.is_grouped() {
            finite.sort_by_key(key);
        }
        for members in finite.chunk_by(|a, b| !rows.places.is_grouped() || key(a) == key(b)) {
            let Some((key, stored)) = self.models.by_group.get_key_value(key(&members[0])) else {
                unlabelled.without_model += members.len();
                continue;
            };
            self.models.check_dims(
                &self.reading.layout.function,
                rows.places.vectors().dims(),
                &self.reading.vocabulary_advice(),
            )?;
            let (vectors, usable) = self.embed(&stored.model, rows, members)?;
            unlabelled.unusable += members.len() - usable.len();
            if labelers.len() > MAX_LABELERS {
                labelers.clear();
            }
            let labeler = labelers.entry(key).or_insert_with(|| Labeler::new(&stored.model, 0));
            let members = Members { vectors: vectors.view(), rows: &usable, hints: &[] };
            labelling.add(labeler, members, |cluster| stored.cluster_ids[cluster as usize])?;
            labelled.extend(usable);
        }
        labelling.flush()?;
        Ok(labelled)
    }

    /// Also lists the `members` that are usable.
    fn embed(&self, model: &Model, rows: &Rows, members: &[u32]) -> Result<(Matrix, Vec<u32>)> {
        if model.metric == Metric::Haversine {
            let places = rows.places.points().take(members);
            return Ok((unit_vectors(Points::new(&places, 2)), members.to_vec()));
        }
        let (mut vectors, mut usable) = (rows.places.vectors().take(members), Vec::new());
        for (at, &row) in members.iter().enumerate() {
            let values = vectors.values_mut(at);
            if let Some(scaling) = &model.scaling {
                self.reading.rescale(scaling, &rows.labels, row as usize, values)?;
            }
            usable
                .extend((model.metric != Metric::Cosine || normalize(values)).then_some(at as u32));
        }
        if usable.len() < members.len() {
            vectors = vectors.view().take(&usable);
        }
        Ok((vectors, usable.into_iter().map(|at| members[at as usize]).collect()))
    }
}

impl Step for ApplyModel {
    const NAME: &str = "ApplyModelExec";
    type Report = Unlabelled;

    fn run(&self, lane: &Lane) -> Result<Unlabelled> {
        let (mut labelers, mut unlabelled) = (HashMap::new(), Unlabelled::default());
        read_rows(lane, &self.reading, 0, |rows, finite| {
            let finite = finite.unwrap_or_else(|| (0..rows.len() as u32).collect());
            unlabelled.unusable += rows.len() - finite.len();
            let mut labelled = self.label(lane, &rows, finite, &mut labelers, &mut unlabelled)?;
            lane.count(Counter::Rows, labelled.len());
            if labelled.len() == rows.len() {
                return Ok(());
            }
            labelled.sort_unstable();
            let others = (0..rows.len() as u32).filter(|row| labelled.binary_search(row).is_err());
            let labels = rows.labels.take(&UInt32Array::from_iter_values(others))?;
            self.output.columns.emit_batch(lane, &labels, None)
        })?;
        lane.count(Counter::UnusableRows, unlabelled.unusable);
        Ok(unlabelled)
    }

    fn conclude(&self, reports: Vec<Unlabelled>) {
        self.reading.warn_of_unusable(reports.iter().map(|report| report.unusable as u64).sum());
        let without_model: usize = reports.iter().map(|report| report.without_model).sum();
        if without_model > 0 {
            log::warn!(target: "pknn", "{}: rows of groups that the model lacks, with NULL results: {without_model}", self.reading.layout.function);
        }
    }
}
