//! A call that fits a vocabulary, and for `lda`, topics.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::ExecutionPlan;
use pknn_kernels::Matrix;
use pknn_kernels::clustering::{Method, Settings};
use pknn_kernels::text::{Vectorizer, inverse_frequency};
use pknn_udfs::text::model_table::Column;
use pknn_udfs::text::{Frequency, TextFunction, TextJob, Weighting, splitting_arguments};
use serde::{Deserialize, Serialize};

use super::counting::{CollectTerms, CountTerms, SumCounts, Vocabulary};
use super::documents::{Corpus, Weighing, usable_and_not};
use super::labelling::LabelDocuments;
use super::tables::{EmitTextModel, MAX_WEIGHTS, TextModel, TopicTable};
use crate::clustering::{CheckpointFile, EmitFits, Groups, LatestFits, Run, Starts, Tasks};
use crate::input::{DOCUMENTS, Intake, Loaded, Places, Reading, Rows, Scan, Totals, load};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Lane, Step, Workspace};

#[derive(Debug)]
pub(crate) struct FittingText {
    job: TextJob,
    corpus: Corpus,
    init: Option<TopicTable>,
    /// Those of the result that the query uses.
    columns: Vec<usize>,
    schema: SchemaRef,
    latest_fits: LatestFits,
}

impl FittingText {
    pub async fn plan(session: &dyn Session, job: &TextJob, columns: Vec<usize>) -> Result<Self> {
        let mut job = job.clone();
        if let Some(folder) = &job.checkpoint
            && CheckpointFile::open(session.runtime_env(), &job.side.layout.function, folder)?
                .began_in_version_1()
                .await?
        {
            job = job.for_checkpoint_of_version_1();
        }
        Ok(Self {
            corpus: Corpus::plan(session, &job.side, job.labels_rows.then_some(&columns)).await?,
            init: TopicTable::read_init(session, &job).await?,
            schema: Arc::new(job.schema.project(&columns)?),
            latest_fits: LatestFits::default(),
            job,
            columns,
        })
    }

    fn reading(&self) -> &Reading {
        &self.corpus.source.reading
    }

    fn emit_model(&self, vectorizer: Arc<Vectorizer>, model: TextModel) -> Arc<dyn AnyStep> {
        let all = Column::all(self.job.function);
        let columns = self.columns.iter().map(|&at| all[at]).collect();
        Arc::new(EmitTextModel { text_column: self.corpus.setting().1, vectorizer, model, columns })
    }

    fn vectorize(
        &self,
        head: &Head,
        vocabulary: Vocabulary,
        workspace: Workspace,
    ) -> Arc<dyn AnyStep> {
        let Vocabulary { terms, documents, usable_documents, unusable_documents } = vocabulary;
        let idfs: Vec<_> =
            documents.iter().map(|&count| inverse_frequency(count, usable_documents)).collect();
        let vectorizer = Arc::new(Vectorizer {
            inverse_frequencies: (self.job.weighting == Weighting::TfIdf).then(|| idfs.clone()),
            ..Vectorizer::counting(self.job.splitting.clone(), terms)
        });
        let Some(columns) = self.corpus.per_row.clone() else {
            head.count(CountTerms::NAME, Counter::Rows, usable_documents);
            head.count(CountTerms::NAME, Counter::UnusableRows, unusable_documents);
            self.reading().warn_of_unusable(unusable_documents);
            return self.emit_model(vectorizer, TextModel::Vocabulary { documents, idfs });
        };
        pknn_udfs::Vocabulary::record(&self.job.schema, &vectorizer);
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
        head: &Head,
        mut loaded: Loaded,
        vocabulary: Vocabulary,
        workspace: Workspace,
    ) -> Result<Arc<dyn AnyStep>> {
        let (function, terms) = (&self.reading().layout.function, vocabulary.terms.len());
        let k = self.job.k.or(self.init.as_ref().map(TopicTable::len)).unwrap_or(1);
        if k * terms > MAX_WEIGHTS {
            return exec_err!(
                "{function}: {k} topics of {terms} terms have too many weights. The limit is {MAX_WEIGHTS}. Raise min_df."
            );
        }
        let max_df = self.job.max_df(vocabulary.usable_documents);
        let vectorizer =
            Arc::new(Vectorizer::counting(self.job.splitting.clone(), vocabulary.terms));
        let weighing =
            Weighing { vectorizer: vectorizer.clone(), text: self.corpus.text, workspace };
        let step = KeepCounts {
            reading: self.reading().clone(),
            weighing,
            labels: self.corpus.shown_labels,
        };
        loaded.totals = Totals::default();
        head.run(step).await?.into_iter().for_each(|totals| loaded.totals.add(totals));
        self.reading().warn_of_unusable(loaded.totals.unusable_rows);

        let settings = self.job.settings(k)?;
        let groups = match loaded.totals.rows {
            0 => None,
            _ => Some(self.fit(head, &loaded, settings, &vectorizer, max_df).await?),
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
        head: &Head,
        loaded: &Loaded,
        settings: Settings,
        vectorizer: &Vectorizer,
        max_df: Frequency,
    ) -> Result<Groups> {
        let (job, function) = (&self.job, &self.reading().layout.function);
        let starts =
            self.init.as_ref().map(|init| init.over(&vectorizer.terms, function)).transpose()?;
        let mut arguments = splitting_arguments(&job.splitting).to_vec();
        arguments.extend([("min_df", job.min_df.sql()), ("max_df", max_df.sql())]);
        if let Method::Lda { alpha, eta } = settings.method {
            arguments.extend([("alpha", alpha.to_string()), ("eta", eta.to_string())]);
        }
        let starts = starts.map(|topics| Arc::new(Starts::for_every_group(topics)));
        let run = Run {
            function,
            tasks: Tasks { settings, dims: vectorizer.dims, is_sparse: true, starts },
            is_grouped: false,
            keeps_labels: job.labels_rows,
            latest_fits: &self.latest_fits,
            checkpoint: job.checkpoint.as_deref(),
            algorithm: job.function.name(),
            arguments,
        };
        run.fit(head, loaded).await
    }
}

#[async_trait]
impl Algorithm for FittingText {
    fn name(&self) -> &'static str {
        match self.job.function {
            TextFunction::Vectorize => "VectorizeExec",
            TextFunction::Lda => "LdaExec",
        }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let ngrams = ("ngrams", format!("{:?}", self.job.splitting.ngrams));
        self.job
            .k
            .map(|k| ("k", k.to_string()))
            .into_iter()
            .chain([self.corpus.setting(), ngrams])
            .collect()
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = vec![Scan::NAME, CountTerms::NAME, SumCounts::NAME, CollectTerms::NAME];
        let last = match self.job.function {
            TextFunction::Vectorize => LabelDocuments::NAME,
            TextFunction::Lda => {
                steps.extend([KeepCounts::NAME].into_iter().chain(Run::STEPS));
                EmitFits::NAME
            }
        };
        steps.push(if self.job.labels_rows { last } else { EmitTextModel::NAME });
        steps
    }

    fn counters(&self) -> &'static [Counter] {
        match self.job.function {
            TextFunction::Vectorize => &[Counter::Rows, Counter::UnusableRows, Counter::Terms],
            TextFunction::Lda => {
                &[Counter::Rows, Counter::UnusableRows, Counter::Terms, Counter::Passes]
            }
        }
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        vec![self.corpus.source.plan.clone()]
    }

    fn keeps_order(&self) -> bool {
        self.job.function == TextFunction::Vectorize
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (loaded, _) = load(head, &self.corpus.source, None).await?;
        let (vocabulary, workspace) =
            Vocabulary::find(head, &self.job, self.corpus.text, loaded.totals).await?;
        head.count(CollectTerms::NAME, Counter::Terms, vocabulary.terms.len() as u64);
        match self.job.function {
            TextFunction::Vectorize => Ok(self.vectorize(head, vocabulary, workspace)),
            TextFunction::Lda => self.find_topics(head, loaded, vocabulary, workspace).await,
        }
    }
}

/// Leaves each document's counts where a scan of sparse vectors would.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeepCounts {
    reading: Reading,
    weighing: Weighing,
    /// How many of the labels stay.
    labels: usize,
}

impl Step for KeepCounts {
    const NAME: &str = "KeepCountsExec";
    type Report = Totals;

    fn run(&self, lane: &Lane) -> Result<Totals> {
        let mut intake = Intake::new(lane, &self.reading);
        self.weighing.for_each_block(lane, lane.drain(DOCUMENTS), |labels, counts| {
            let (usable, _) = usable_and_not(&counts);
            let rows = Rows {
                places: Places::of(Matrix::Sparse(counts)),
                labels: labels.leading(self.labels),
            };
            let rows = intake.drop_unusable(rows, usable)?;
            intake.accept(rows)
        })?;
        intake.finish()
    }
}
