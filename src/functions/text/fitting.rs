//! A call that fits a vocabulary, and for `lda`, topics.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use pknn_kernels::Matrix;
use pknn_kernels::clustering::{Method, Settings};
use pknn_kernels::text::{Vectorizer, inverse_frequency};
use pknn_udfs::Arguments;
use pknn_udfs::text::model_table::Column;
use pknn_udfs::text::{Frequency, TextCall, TextFunction, Weighting, splitting_arguments};
use serde::{Deserialize, Serialize};

use super::counting::{CollectTerms, CountTerms, SumCounts, Vocabulary};
use super::documents::{Corpus, Weighing, usable_and_not};
use super::labelling::LabelDocuments;
use super::tables::{EmitTextModel, MAX_WEIGHTS, TextModel, TopicTable};
use crate::functions::clustering::{
    EmitFits, Groups, LatestFits, PASSES, Run, Starts, Tasks, began_in_version_1,
};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::functions::row_order::RowOrder;
use crate::rows::{
    Coordinates, DOCUMENTS, Intake, Loaded, ROWS, Reading, Rows, Scan, Totals, UNUSABLE_ROWS, load,
};
use crate::runtime::{
    Algorithm, AnyStep, Coordinator, Counter, Outline, Partition, Step, Workspace,
};

const TERMS: Counter = Counter("terms");

#[async_trait]
impl CheckedCall for TextCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn row_order(&self, arguments: &Arguments) -> Result<Option<RowOrder>> {
        let keeps_order = self.function == TextFunction::Vectorize && self.labels_rows;
        (!keeps_order).then(|| RowOrder::usual(arguments, &self.schema)).transpose()
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (mut call, columns) = (self.clone(), selection.columns);
        if began_in_version_1(session, &call.side.layout.function, call.checkpoint.as_deref())
            .await?
        {
            call = call.for_checkpoint_of_version_1();
        }
        Planned::rounds(FittingText {
            corpus: Corpus::plan(session, &call.side, call.labels_rows.then_some(&columns)).await?,
            init: TopicTable::read_init(session, &call).await?,

            latest_fits: LatestFits::default(),
            call,
            columns,
        })
    }
}

#[derive(Debug)]
struct FittingText {
    call: TextCall,
    corpus: Corpus,
    init: Option<TopicTable>,
    /// Those of the result that the query uses.
    columns: Vec<usize>,
    latest_fits: LatestFits,
}

impl FittingText {
    fn reading(&self) -> &Reading {
        &self.corpus.source.reading
    }

    fn emit_model(&self, vectorizer: Arc<Vectorizer>, model: TextModel) -> Arc<dyn AnyStep> {
        let all = Column::all(self.call.function);
        let columns = self.columns.iter().map(|&at| all[at]).collect();
        Arc::new(EmitTextModel { text_column: self.corpus.setting().1, vectorizer, model, columns })
    }

    fn vectorize(
        &self,
        coordinator: &Coordinator,
        vocabulary: Vocabulary,
        workspace: Workspace,
    ) -> Arc<dyn AnyStep> {
        let Vocabulary { terms, documents, usable_documents, unusable_documents } = vocabulary;
        let idfs: Vec<_> =
            documents.iter().map(|&count| inverse_frequency(count, usable_documents)).collect();
        let vectorizer = Arc::new(Vectorizer {
            inverse_frequencies: (self.call.weighting == Weighting::TfIdf).then(|| idfs.clone()),
            ..Vectorizer::counting(self.call.splitting.clone(), terms)
        });
        let Some(columns) = self.corpus.per_row.clone() else {
            coordinator.count(CountTerms::NAME, ROWS, usable_documents);
            coordinator.count(CountTerms::NAME, UNUSABLE_ROWS, unusable_documents);
            self.reading().warn_of_unusable(unusable_documents);
            return self.emit_model(vectorizer, TextModel::Vocabulary { documents, idfs });
        };
        pknn_udfs::Vocabulary::record(&self.call.schema, &vectorizer);
        let weighing = Weighing { vectorizer, text: self.corpus.text, workspace };
        Arc::new(LabelDocuments {
            reading: self.reading().clone(),
            is_streamed: false,
            weighing,
            topics: None,
            columns,
        })
    }

    async fn find_topics(
        &self,
        coordinator: &Coordinator,
        mut loaded: Loaded,
        vocabulary: Vocabulary,
        workspace: Workspace,
    ) -> Result<Arc<dyn AnyStep>> {
        let (function, terms) = (&self.reading().layout.function, vocabulary.terms.len());
        let k = self.call.k.or(self.init.as_ref().map(TopicTable::len)).unwrap_or(1);
        if k * terms > MAX_WEIGHTS {
            return exec_err!(
                "{function}: {k} topics of {terms} terms have too many weights. The limit is {MAX_WEIGHTS}. Raise min_df."
            );
        }
        let max_df = self.call.max_df(vocabulary.usable_documents);
        let vectorizer =
            Arc::new(Vectorizer::counting(self.call.splitting.clone(), vocabulary.terms));
        let weighing =
            Weighing { vectorizer: vectorizer.clone(), text: self.corpus.text, workspace };
        let step = KeepCounts {
            reading: self.reading().clone(),
            weighing,
            columns: self.corpus.shown_columns,
        };
        loaded.totals = Totals::default();
        coordinator.run(step).await?.into_iter().for_each(|totals| loaded.totals.add(totals));
        self.reading().warn_of_unusable(loaded.totals.unusable_rows);

        let settings = self.call.settings(k)?;
        let groups = match loaded.totals.rows {
            0 => None,
            _ => Some(self.fit(coordinator, &loaded, settings, &vectorizer, max_df).await?),
        };
        Ok(match self.corpus.per_row.clone() {
            Some(columns) => {
                let groups = groups.map(|groups| (groups, settings.method));
                Arc::new(EmitFits::of_rows(function, groups, columns, &loaded))
            }
            None => {
                let fitted = groups.and_then(|mut groups| groups.large.pop());
                self.emit_model(
                    vectorizer,
                    TextModel::Topics(fitted.map(|(_, fitted)| Box::new(fitted))),
                )
            }
        })
    }

    async fn fit(
        &self,
        coordinator: &Coordinator,
        loaded: &Loaded,
        settings: Settings,
        vectorizer: &Vectorizer,
        max_df: Frequency,
    ) -> Result<Groups> {
        let (call, function) = (&self.call, &self.reading().layout.function);
        let starts =
            self.init.as_ref().map(|init| init.over(&vectorizer.terms, function)).transpose()?;
        let mut arguments = splitting_arguments(&call.splitting).to_vec();
        arguments.extend([("min_df", call.min_df.sql()), ("max_df", max_df.sql())]);
        if let Method::Lda { alpha, eta } = settings.method {
            arguments.extend([("alpha", alpha.to_string()), ("eta", eta.to_string())]);
        }
        let starts = starts.map(|topics| Arc::new(Starts::for_every_group(topics)));
        let run = Run {
            function,
            tasks: Tasks { settings, dims: vectorizer.dims, is_sparse: true, starts },
            is_grouped: false,
            keeps_payload: call.labels_rows,
            latest_fits: &self.latest_fits,
            checkpoint: call.checkpoint.as_deref(),
            algorithm: call.function.name(),
            arguments,
        };
        run.fit(coordinator, loaded).await
    }
}

#[async_trait]
impl Algorithm for FittingText {
    fn outline(&self) -> Outline {
        let (call, k) = (&self.call, self.call.k.map(|k| ("k", k.to_string())));
        let ngrams = ("ngrams", format!("{:?}", call.splitting.ngrams));
        let mut steps = vec![Scan::NAME, CountTerms::NAME, SumCounts::NAME, CollectTerms::NAME];
        let (name, last, counters): (_, _, &[_]) = match call.function {
            TextFunction::Vectorize => {
                ("VectorizeExec", LabelDocuments::NAME, &[ROWS, UNUSABLE_ROWS, TERMS])
            }
            TextFunction::Lda => {
                steps.extend([KeepCounts::NAME].into_iter().chain(Run::STEPS));
                ("LdaExec", EmitFits::NAME, &[ROWS, UNUSABLE_ROWS, TERMS, PASSES])
            }
        };
        steps.push(if call.labels_rows { last } else { EmitTextModel::NAME });
        Outline {
            name,
            settings: k.into_iter().chain([self.corpus.setting(), ngrams]).collect(),
            steps,
            counters,
            keeps_order: call.function == TextFunction::Vectorize,
            ..self.corpus.source.outline(call.labels_rows)
        }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (loaded, _) = load(coordinator, &self.corpus.source, None).await?;
        let (vocabulary, workspace) =
            Vocabulary::find(coordinator, &self.call, self.corpus.text, loaded.totals).await?;
        coordinator.count(CollectTerms::NAME, TERMS, vocabulary.terms.len() as u64);
        match self.call.function {
            TextFunction::Vectorize => Ok(self.vectorize(coordinator, vocabulary, workspace)),
            TextFunction::Lda => self.find_topics(coordinator, loaded, vocabulary, workspace).await,
        }
    }
}

/// Leaves each document's counts where a scan of sparse vectors would.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeepCounts {
    reading: Reading,
    weighing: Weighing,
    /// How many columns of the payload stay.
    columns: usize,
}

impl Step for KeepCounts {
    const NAME: &str = "KeepCountsExec";
    type Report = Totals;

    fn run(&self, partition: &Partition) -> Result<Totals> {
        let mut intake = Intake::new(partition, &self.reading);
        self.weighing.for_each_block(
            partition,
            partition.drain(DOCUMENTS),
            |payload, counts| {
                let (usable, _) = usable_and_not(&counts);
                let rows = Rows {
                    coordinates: Coordinates::of(Matrix::Sparse(counts)),
                    payload: payload.leading(self.columns),
                };
                let rows = intake.drop_unusable(rows, usable)?;
                intake.accept(rows)
            },
        )?;
        intake.finish()
    }
}
