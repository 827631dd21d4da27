//! A text function with a stored model: each batch is labelled as it is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::SessionState;
use pknn_udfs::text::{ApplyTextCall, TextFunction};
use pknn_udfs::{Arguments, Vocabulary};

use super::documents::{Corpus, Weighing, room_for};
use super::labelling::LabelDocuments;
use super::tables::StoredText;
use crate::common::wait_for;
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::functions::row_order::RowOrder;
use crate::runtime::{Algorithm, AnyStep, Coordinator, Outline, Step, Workspace};

/// Marks the vectors with the terms of a stored vocabulary, so that files of them can be told apart.
pub(super) fn check(session: &SessionState, arguments: &Arguments) -> Result<ApplyTextCall> {
    let mut call = ApplyTextCall::new(arguments)?;
    if call.function == TextFunction::Vectorize
        && !call.model.clues.has_calls
        && !arguments.is_trial
    {
        let (model, _) = wait_for(StoredText::read(session, &call))?;
        if let Some(vocabulary) = Vocabulary::of_terms(&model.vectorizer) {
            call.schema = vocabulary.mark_result(&call.schema);
        }
    }
    Ok(call)
}

#[async_trait]
impl CheckedCall for ApplyTextCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn row_order(&self, arguments: &Arguments) -> Result<Option<RowOrder>> {
        let keeps_order = self.function == TextFunction::Vectorize;
        (!keeps_order).then(|| RowOrder::usual(arguments, &self.schema)).transpose()
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (model, side) = StoredText::read(session, self).await?;
        Vocabulary::record(&self.schema, &model.vectorizer);
        let corpus = Corpus::plan(session, &side, Some(&selection.columns)).await?;
        Planned::rounds(ApplyingText { corpus, model })
    }
}

#[derive(Debug)]
struct ApplyingText {
    corpus: Corpus,
    model: StoredText,
}

#[async_trait]
impl Algorithm for ApplyingText {
    fn outline(&self) -> Outline {
        let Corpus { source, .. } = &self.corpus;
        Outline {
            name: "ModelExec",
            settings: vec![
                ("algorithm", source.reading.layout.function.clone()),
                self.corpus.setting(),
            ],
            steps: vec![LabelDocuments::NAME],
            streams_input: true,
            keeps_order: true,
            ..source.outline(true)
        }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (Corpus { source, per_row, text, .. }, StoredText { vectorizer, topics }) =
            (&self.corpus, &self.model);
        let weights = topics.as_ref().map_or(0, |topics| topics.model.clusters() * vectorizer.dims);
        let least = room_for(2 * weights * size_of::<f64>());
        let workspace = coordinator.claim(Workspace::ROOMY, least, "applying a model").await?;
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
