//! A call with a stored model: each batch is labelled as it is read, and nothing is kept.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use pknn_kernels::clustering::{Labeler, Model, unit_vectors};
use pknn_kernels::{Matrix, Metric, Points, normalize};
use pknn_udfs::clustering::ApplyCall;
use pknn_udfs::{Side, Vocabulary};
use serde::{Deserialize, Serialize};

use super::fitting::settings;
use super::labelling::{Labelling, Members, RowOutput};
use super::tables::Models;
use crate::common::Plan;
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::{PerRow, ROWS, Reading, Rows, Source, UNUSABLE_ROWS, read_rows};
use crate::runtime::{Algorithm, AnyStep, Coordinator, Outline, Partition, Step, Workspace};

/// A partition keeps the labelers of this many groups.
const MAX_LABELERS: usize = 1024;

#[async_trait]
impl CheckedCall for ApplyCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (models, side) = Models::read(session, self).await?;
        let mut first_row = None;
        if side.input.clues.has_calls
            && side.vocabulary().awaits_a_call()
            && !models.description.vocabulary.is_empty()
        {
            let plan =
                LogicalPlanBuilder::from(side.select(&[])?.0.plan).limit(0, Some(1))?.build()?;
            first_row = Some(session.create_physical_plan(&plan).await?);
        }
        let (per_row, kept) = PerRow::plan(&side, &selection.columns);
        let (input, layout) = side.select(&kept)?;
        let reading =
            Reading { metric: models.description.metric, ..Reading::plain(&side, layout) };
        Planned::rounds(Applying {
            source: Source::plan(session, &input, reading).await?,
            side,
            models: Arc::new(models),
            columns: per_row,
            first_row,
        })
    }
}

#[derive(Debug)]
struct Applying {
    side: Side,
    source: Source,
    models: Arc<Models>,
    columns: PerRow,
    /// Rows are labelled as they stream by, so an inner `vectorize` first runs this far to show its terms.
    first_row: Option<Plan>,
}

#[async_trait]
impl Algorithm for Applying {
    fn outline(&self) -> Outline {
        let algorithm = vec![("algorithm", self.side.layout.function.clone())];
        Outline {
            name: "ModelExec",
            settings: [algorithm, settings(&self.side, self.models.description.metric)].concat(),
            steps: vec![ApplyModel::NAME],
            streams_input: true,
            keeps_order: true,
            ..self.source.outline(true)
        }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        /// Has room for whole batches.
        const WANTED: Workspace = Workspace(16 << 20);
        if let Some(first_row) = &self.first_row {
            coordinator.collect(first_row).await?;
        }
        let fitted = Vocabulary::parse(&self.models.description.vocabulary);
        self.side.vocabulary().check_model(&self.side.layout.function, &fitted)?;
        let workspace = coordinator.claim(WANTED, Workspace::LEAST, "applying a model").await?;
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
        partition: &Partition,
        rows: &Rows,
        mut finite: Vec<u32>,
        labelers: &mut HashMap<&'a [u8], Labeler>,
        unlabelled: &mut Unlabelled,
    ) -> Result<Vec<u32>> {
        let (mut labelling, mut labelled) =
            (Labelling::new(partition, &self.output, &rows.payload), Vec::new());
        let key = |row: &u32| rows.coordinates.key(*row as usize);
        if rows.coordinates.is_grouped() {
            finite.sort_by_key(key);
        }
        let (groups, encoding) = (
            finite.chunk_by(|a, b| !rows.coordinates.is_grouped() || key(a) == key(b)),
            &self.models.encoding,
        );
        for members in
            groups.flat_map(|group| group.chunks(encoding.rows_at_once(rows.coordinates.dims())))
        {
            let Some((key, stored)) = self.models.by_group.get_key_value(key(&members[0])) else {
                unlabelled.without_model += members.len();
                continue;
            };
            self.models.check_dims(
                &self.reading.layout.function,
                rows.coordinates.vectors(&mut Vec::new()).dims() - encoding.columns(),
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
            let coordinates = rows.coordinates.points(&mut Vec::new()).take(members);
            return Ok((unit_vectors(Points::new(&coordinates, 2)), members.to_vec()));
        }
        let (mut vectors, mut usable) =
            (rows.coordinates.vectors(&mut Vec::new()).take(members), Vec::new());
        for (at, &row) in members.iter().enumerate() {
            let values = vectors.values_mut(at);
            if let Some(scaling) = &model.scaling {
                self.reading.rescale(scaling, &rows.payload, row as usize, values)?;
            }
            usable
                .extend((model.metric != Metric::Cosine || normalize(values)).then_some(at as u32));
        }
        if usable.len() < members.len() {
            vectors = vectors.view().take(&usable);
        }
        let encoding = &self.models.encoding;
        if encoding.columns() > 0 {
            let (mut values, dims) = (Vec::new(), model.centers.view().dims());
            (0..vectors.len())
                .for_each(|row| encoding.encode(vectors.view().values(row), &mut values));
            vectors = Matrix::Dense { values, dims };
        }
        Ok((vectors, usable.into_iter().map(|at| members[at as usize]).collect()))
    }
}

impl Step for ApplyModel {
    const NAME: &str = "ApplyModelExec";
    type Report = Unlabelled;

    fn run(&self, partition: &Partition) -> Result<Unlabelled> {
        let (mut labelers, mut unlabelled) = (HashMap::new(), Unlabelled::default());
        read_rows(partition, &self.reading, 0, |rows, finite| {
            let finite = finite.unwrap_or_else(|| (0..rows.len() as u32).collect());
            unlabelled.unusable += rows.len() - finite.len();
            let mut labelled =
                self.label(partition, &rows, finite, &mut labelers, &mut unlabelled)?;
            partition.count(ROWS, labelled.len());
            if labelled.len() == rows.len() {
                return Ok(());
            }
            labelled.sort_unstable();
            let others = (0..rows.len() as u32).filter(|row| labelled.binary_search(row).is_err());
            let payload = rows.payload.take(&UInt32Array::from_iter_values(others))?;
            self.output.columns.emit_batch(partition, &payload, None)
        })?;
        partition.count(UNUSABLE_ROWS, unlabelled.unusable);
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
