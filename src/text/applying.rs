//! A text function with a stored model: each batch is labelled as it is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::ExecutionPlan;
use pknn_udfs::Vocabulary;
use pknn_udfs::text::{ApplyTextJob, TextFunction};

use super::documents::{Corpus, Weighing, room_for};
use super::labelling::LabelDocuments;
use super::tables::StoredText;
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step, Workspace};

/// Marks the job's vectors with the terms of a stored vocabulary, so that files of them can be told apart.
pub(crate) async fn mark_vocabulary(session: &dyn Session, job: &mut ApplyTextJob) -> Result<()> {
    if job.function == TextFunction::Vectorize && !job.model.clues.has_calls {
        let (model, _) = StoredText::read(session, job).await?;
        if let Some(vocabulary) = Vocabulary::of_terms(&model.vectorizer) {
            job.schema = vocabulary.mark_result(&job.schema);
        }
    }
    Ok(())
}

#[derive(Debug)]
pub(crate) struct ApplyingText {
    corpus: Corpus,
    model: StoredText,
    schema: SchemaRef,
}

impl ApplyingText {
    /// `columns` are those of the result that the query uses.
    pub async fn plan(
        session: &dyn Session,
        job: &ApplyTextJob,
        columns: Vec<usize>,
    ) -> Result<Self> {
        let (model, side) = StoredText::read(session, job).await?;
        Vocabulary::record(&job.schema, &model.vectorizer);
        let corpus = Corpus::plan(session, &side, Some(&columns)).await?;
        Ok(Self { corpus, model, schema: Arc::new(job.schema.project(&columns)?) })
    }
}

#[async_trait]
impl Algorithm for ApplyingText {
    fn name(&self) -> &'static str {
        "ModelExec"
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("algorithm", self.corpus.source.reading.layout.function.clone()),
            self.corpus.setting(),
        ]
    }

    fn steps(&self) -> Vec<&'static str> {
        vec![LabelDocuments::NAME]
    }

    fn counters(&self) -> &'static [Counter] {
        &[Counter::Rows, Counter::UnusableRows]
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        vec![self.corpus.source.plan.clone()]
    }

    fn streamed_input(&self) -> Option<Arc<dyn ExecutionPlan>> {
        Some(self.corpus.source.plan.clone())
    }

    fn keeps_order(&self) -> bool {
        true
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (Corpus { source, per_row, text, .. }, StoredText { vectorizer, topics }) =
            (&self.corpus, &self.model);
        let weights = topics.as_ref().map_or(0, |topics| topics.model.clusters() * vectorizer.dims);
        let least = room_for(2 * weights * size_of::<f64>());
        let workspace = head.claim(Workspace::ROOMY, least, "applying a model").await?;
        Ok(Arc::new(LabelDocuments {
            reading: source.reading.clone(),
            is_streamed: true,
            weighing: Weighing { vectorizer: vectorizer.clone(), text: *text, workspace },
            topics: topics.clone(),
            columns: per_row
                .clone()
                .ok_or_else(|| internal_datafusion_err!("a model labels rows"))?,
        }))
    }
}
