//! A call that fits: loads its input, lays it out, and drives the fits.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use pknn_kernels::clustering::{FIRST_MIXTURE_WIDTH, Method, Settings, Task};
use pknn_kernels::random::{hash, hash_row};
use pknn_kernels::{InstructionSet, ZScores};
use pknn_udfs::clustering::{Algorithm as Kind, Description, FitJob};
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, Subject};
use super::driver::{Driver, Fits, Iterate};
use super::emit::{EmitFits, Groups, Output};
use super::flaws::Flaws;
use super::labelling::RowOutput;
use super::layout::{Arrange, Census, Deal, Demand, Gather, LargeGroup, Layout, lay_out};
use super::tables::{ModelOutput, Starts};
use crate::input::{Leftovers, Loaded, Reading, Scan, Source, Standardize, load};
use crate::lanes::{Algorithm, AnyStep, Counter, Head, Step, Workspace};
use crate::per_row::PerRow;

/// How many models' worth of memory a lane may need: a start has ten candidates for each centre,
/// in a few forms.
const MODEL_COPIES: usize = 32;

/// Makes each group's task.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Tasks {
    settings: Settings,
    dims: usize,
    starts: Option<Arc<Starts>>,
}

impl Tasks {
    pub fn of_group(&self, key: &[u8], rows: u64, scaling: Option<ZScores>) -> Task {
        let (settings, dims, instructions) = (self.settings, self.dims, InstructionSet::best());
        let init =
            self.starts.as_ref().and_then(|starts| starts.of_group(key)).map(<[f64]>::to_vec);
        Task { settings, dims, rows, scaling, init, instructions }
    }

    /// With a fingerprint of all that may differ between groups.
    fn of_large(&self, group: &LargeGroup) -> (u64, Task) {
        let task = self.of_group(&group.key, group.rows, group.scaling.clone());
        let scaling = task.scaling.iter().flat_map(|scaling| [&scaling.means, &scaling.deviations]);
        let parts = scaling.chain(&task.init).map(|values| hash_row(values));
        (parts.fold(group.fingerprint, hash), task)
    }

    fn model_bytes(&self, rows: u64) -> usize {
        let Self { settings, dims, .. } = *self;
        let (clusters, values) = match settings.method {
            // A mixture's covariances are not among the candidates.
            Method::Dirichlet { covariance, .. } => {
                (FIRST_MIXTURE_WIDTH, dims + covariance.values(dims) / 4)
            }
            _ => (settings.k, dims),
        };
        clusters.min(rows as usize) * values * size_of::<f64>()
    }
}

#[derive(Debug)]
pub(crate) struct Fitting {
    job: FitJob,
    source: Source,
    starts: Option<Arc<Starts>>,
    /// Those of the result that the query uses.
    columns: Vec<usize>,
    per_row: Option<PerRow>,
    schema: SchemaRef,
    latest: Mutex<Arc<Fits>>,
}

impl Fitting {
    pub async fn plan(session: &dyn Session, job: &FitJob, columns: Vec<usize>) -> Result<Self> {
        let mut job = job.clone();
        let starts = Starts::read(session, &mut job).await?.map(Arc::new);
        let (per_row, kept) = job.labels_rows.then(|| PerRow::plan(&job.side, &columns)).unzip();
        let (input, layout) = job.side.select(&kept.unwrap_or_default())?;
        let reading = Reading {
            metric: job.metric,
            standardizes: job.standardizes,
            keeps_unmatched: job.labels_rows,
            keeps_scalings: true,
            ..Reading::plain(&job.side, layout)
        };
        Ok(Self {
            source: Source::plan(session, &input, reading).await?,
            schema: Arc::new(job.schema.project(&columns)?),
            latest: Mutex::default(),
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

    async fn fit(&self, head: &Head, loaded: &Loaded, dims: usize) -> Result<Groups> {
        if let Some(starts) = &self.starts {
            starts.check_dims(self.function(), dims)?;
        }
        let k =
            self.job.k.or(self.starts.as_ref().map(|starts| starts.most_centers())).unwrap_or(1);
        let tasks =
            Tasks { settings: self.job.settings(dims, k)?, dims, starts: self.starts.clone() };
        let demand = Demand {
            dims,
            is_grouped: self.is_grouped(),
            keeps_labels: self.job.labels_rows,
            least_workspace: Workspace(MODEL_COPIES * tasks.model_bytes(loaded.totals.rows)),
            purpose: format!(
                "{} on {dims} features, with this many clusters and rows,",
                self.function()
            ),
        };
        let layout = lay_out(head, loaded, &demand).await?;

        let large: Vec<_> = layout.large.iter().map(|group| tasks.of_large(group)).collect();
        let checkpoint = self.job.checkpoint.as_ref().map(|folder| {
            let subject = self.subject(&tasks.settings, loaded, &layout);
            Checkpoint::open(&head.runtime(), self.function(), folder, subject)
        });
        let driver = Driver {
            head,
            function: self.function(),
            latest: &self.latest,
            checkpoint: checkpoint.transpose()?,
        };
        let (fitted, mut flaws) = (driver.fit(large.clone()).await?, Flaws::default());
        large.iter().zip(&fitted).for_each(|((_, task), fitted)| flaws.note(task, fitted));
        flaws.warn(self.function(), self.is_grouped());
        Ok(Groups {
            output: self.output(tasks.settings.method, layout.workspace),
            large: layout.large.into_iter().map(|group| group.key).zip(fitted).collect(),
            small: layout.small.map(|small| (small, Arc::new(tasks))),
        })
    }

    fn description(&self, method: Method) -> Description {
        let owned = |names: Vec<&str>| names.into_iter().map(String::from).collect();
        Description {
            method,
            metric: self.job.metric,
            features: owned(self.job.side.feature_names()),
            partition_by: owned(self.job.side.group_names()),
            standardizes: self.job.standardizes,
        }
    }

    fn subject(&self, settings: &Settings, loaded: &Loaded, layout: &Layout) -> Subject {
        let Settings { method, k, max_iter, tol, seed, restarts, .. } = *settings;
        let init =
            self.starts.as_ref().map(|starts| format!("(centres {:016x})", starts.fingerprint()));
        let mut arguments = self.description(method).arguments();
        arguments.extend((self.job.algorithm != Kind::Dirichlet).then(|| ("k", k.to_string())));
        arguments.extend([
            ("max_iter", max_iter.to_string()),
            ("tol", tol.to_string()),
            ("seed", seed.cast_signed().to_string()),
            ("restarts", restarts.to_string()),
            ("init", init.unwrap_or("(none)".into())),
        ]);
        Subject {
            algorithm: self.job.algorithm.name().into(),
            arguments: arguments.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            rows: loaded.totals.rows,
            fingerprint: layout.fingerprint,
        }
    }

    fn output(&self, method: Method, workspace: Workspace) -> Output {
        match self.per_row.clone() {
            Some(columns) => Output::Rows(RowOutput { columns, method, workspace }),
            None => Output::Model(ModelOutput::new(
                self.description(method),
                &self.job.side.group_types,
                &self.columns,
                workspace,
            )),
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
        steps.extend([Deal::NAME, Arrange::NAME, Iterate::NAME, EmitFits::NAME]);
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
        let fits = match loaded.dims.filter(|_| loaded.totals.rows > 0) {
            Some(dims) => Some(self.fit(head, &loaded, dims).await?),
            None => None,
        };
        let unusable = self.per_row.clone().map(|columns| (columns, Leftovers::new(&loaded, None)));
        Ok(Arc::new(EmitFits { function: self.function().into(), fits, unusable }))
    }
}
