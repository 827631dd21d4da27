//! A call that fits: loads its input, lays it out, and drives the fits.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_kernels::clustering::Method;
use pknn_udfs::Vocabulary;
use pknn_udfs::clustering::{Algorithm as Kind, Description, FitJob};

use super::checkpoint::CheckpointFile;
use super::emit::{EmitFits, Output};
use super::layout::{Census, Gather};
use super::run::{Groups, LatestFits, Run, Tasks};
use super::tables::{ModelOutput, Starts};
use crate::input::{Loaded, Reading, Scan, Source, Standardize, load};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step};
use crate::per_row::PerRow;

#[derive(Debug)]
pub(crate) struct Fitting {
    job: FitJob,
    source: Source,
    starts: Option<Arc<Starts>>,
    /// Empty unless the features name one.
    crs: String,
    /// Those of the result that the query uses.
    columns: Vec<usize>,
    per_row: Option<PerRow>,
    schema: SchemaRef,
    latest_fits: LatestFits,
}

impl Fitting {
    pub async fn plan(session: &dyn Session, job: &FitJob, columns: Vec<usize>) -> Result<Self> {
        let mut job = job.clone();
        if let Some(folder) = &job.checkpoint
            && CheckpointFile::open(session.runtime_env(), &job.side.layout.function, folder)?
                .began_in_version_1()
                .await?
        {
            job = job.for_checkpoint_of_version_1();
        }
        let starts = Starts::read(session, &mut job).await?.map(Arc::new);
        let (per_row, kept) = job.labels_rows.then(|| PerRow::plan(&job.side, &columns)).unzip();
        let (input, layout) = job.side.select(&kept.unwrap_or_default())?;
        let reading = Reading {
            metric: job.metric,
            has_unit_vectors: true,
            standardizes: job.standardizes,
            keeps_unmatched: job.labels_rows,
            keeps_scalings: true,
            ..Reading::plain(&job.side, layout)
        };
        Ok(Self {
            source: Source::plan(session, &input, reading).await?,
            schema: Arc::new(job.schema.project(&columns)?),
            latest_fits: LatestFits::default(),
            crs: job.side.crs()?.map(|crs| crs.to_string()).unwrap_or_default(),
            job,
            starts,
            columns,
            per_row,
        })
    }

    fn function(&self) -> &str {
        &self.job.side.layout.function
    }

    fn is_grouped(&self) -> bool {
        !self.job.side.layout.groups.is_empty()
    }

    async fn fit(&self, head: &Head, loaded: &Loaded, dims: usize) -> Result<(Groups, Method)> {
        if let Some(starts) = &self.starts {
            starts.check_dims(self.function(), dims)?;
        }
        let k =
            self.job.k.or(self.starts.as_ref().map(|starts| starts.most_centers())).unwrap_or(1);
        let (settings, is_sparse) =
            (self.job.settings(dims, k)?, self.job.side.layout.features.is_sparse());
        let dims = self.job.metric.axes(dims);
        let run = Run {
            function: self.function(),
            tasks: Tasks { settings, dims, is_sparse, starts: self.starts.clone() },
            is_grouped: self.is_grouped(),
            keeps_labels: self.job.labels_rows,
            latest_fits: &self.latest_fits,
            checkpoint: self.job.checkpoint.as_deref(),
            algorithm: self.job.algorithm.name(),
            arguments: self.description(settings.method).arguments(),
        };
        Ok((run.fit(head, loaded).await?, settings.method))
    }

    fn description(&self, method: Method) -> Description {
        let owned = |names: Vec<&str>| names.into_iter().map(String::from).collect();
        Description {
            method,
            metric: self.job.metric,
            features: owned(self.job.side.feature_names()),
            partition_by: owned(self.job.side.group_names()),
            standardizes: self.job.standardizes,
            crs: self.crs.clone(),
            vocabulary: self
                .source
                .vocabulary
                .for_model(!self.job.side.input.clues.has_calls)
                .text(),
        }
    }
}

#[async_trait]
impl Algorithm for Fitting {
    fn name(&self) -> &'static str {
        match self.job.algorithm {
            Kind::KMeans => "KMeansExec",
            Kind::Fuzzy => "FuzzyKMeansExec",
            Kind::Dirichlet => "DirichletExec",
        }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let k = self.job.k.map(|k| ("k", k.to_string()));
        k.into_iter().chain(super::settings(&self.job.side, self.job.metric)).collect()
    }

    fn steps(&self) -> Vec<&'static str> {
        let mut steps = vec![Scan::NAME];
        steps.extend(self.job.standardizes.then_some(Standardize::NAME));
        steps.extend(if self.is_grouped() { &[Gather::NAME, Census::NAME][..] } else { &[] });
        steps.extend(Run::STEPS.into_iter().chain([EmitFits::NAME]));
        steps
    }

    fn counters(&self) -> &'static [Counter] {
        &[Counter::Rows, Counter::UnusableRows, Counter::Passes]
    }

    fn inputs(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        vec![self.source.plan.clone()]
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn prepare(&self, head: &Head) -> Result<Arc<dyn AnyStep>> {
        let (loaded, _) = load(head, &self.source, None).await?;
        if let Some(starts) = &self.starts {
            self.source
                .vocabulary
                .check_model(self.function(), &Vocabulary::parse(&starts.vocabulary))?;
        }
        let fits = match loaded.dims.filter(|_| loaded.totals.rows > 0) {
            Some(dims) => Some(self.fit(head, &loaded, dims).await?),
            None => None,
        };
        if let Some(columns) = self.per_row.clone() {
            return Ok(Arc::new(EmitFits::of_rows(self.function(), fits, columns, &loaded)));
        }
        let fits = fits.map(|(groups, method)| {
            let FitJob { algorithm, side, .. } = &self.job;
            let description = self.description(method);
            let output =
                ModelOutput::new(*algorithm, description, side, &self.columns, groups.workspace);
            (groups, Output::Model(output))
        });
        Ok(Arc::new(EmitFits { function: self.function().into(), fits, unusable: None }))
    }
}
