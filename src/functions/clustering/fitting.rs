//! A call that fits: loads its input, lays it out, and drives the fits.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use pknn_kernels::Metric;
use pknn_kernels::clustering::Method;
use pknn_udfs::clustering::{Algorithm as Kind, Description, FitCall};
use pknn_udfs::{Features, Side, Vocabulary, metric_name};

use super::checkpoint::began_in_version_1;
use super::driver::PASSES;
use super::emit::{EmitFits, Output};
use super::layout::{Census, Gather};
use super::run::{Groups, LatestFits, Run, Tasks};
use super::tables::{ModelOutput, Starts};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::{Loaded, PerRow, ROWS, Reading, Scan, Source, Standardize, UNUSABLE_ROWS, load};
use crate::runtime::{Algorithm, AnyStep, Coordinator, Outline, Step};

#[async_trait]
impl CheckedCall for FitCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (mut call, columns) = (self.clone(), selection.columns);
        if began_in_version_1(session, &call.side.layout.function, call.checkpoint.as_deref())
            .await?
        {
            call = call.for_checkpoint_of_version_1();
        }
        let starts = Starts::read(session, &mut call).await?.map(Arc::new);
        let (per_row, kept, packed) =
            PerRow::plan_packed(&call.side, if call.labels_rows { &columns } else { &[] });
        let (per_row, (input, layout)) =
            (call.labels_rows.then_some(per_row), call.side.select(&kept)?);
        let reading = Reading {
            metric: call.metric,
            has_unit_vectors: true,
            is_narrow: matches!(call.side.layout.features, Features::Vector(_))
                && call.side.layout.features.fit_float32(call.side.fields())
                && call.metric != Metric::Haversine
                && !call.standardizes
                && !layout.fills_or_encodes(),
            standardizes: call.standardizes,
            keeps_unmatched: call.labels_rows,
            keeps_scalings: true,
            packed,
            ..Reading::plain(&call.side, layout)
        };
        Planned::rounds(Fitting {
            source: Source::plan(session, &input, reading).await?,

            latest_fits: LatestFits::default(),
            crs: call.side.crs()?.map(|crs| crs.to_string()).unwrap_or_default(),
            call,
            starts,
            columns,
            per_row,
        })
    }
}

#[derive(Debug)]
struct Fitting {
    call: FitCall,
    source: Source,
    starts: Option<Arc<Starts>>,
    /// Empty unless the features name one.
    crs: String,
    /// Those of the result that the query uses.
    columns: Vec<usize>,
    per_row: Option<PerRow>,
    latest_fits: LatestFits,
}

impl Fitting {
    fn function(&self) -> &str {
        &self.call.side.layout.function
    }

    fn is_grouped(&self) -> bool {
        !self.call.side.layout.groups.is_empty()
    }

    async fn fit(
        &self,
        coordinator: &Coordinator,
        loaded: &Loaded,
        dims: usize,
    ) -> Result<(Groups, Method)> {
        let starts = self
            .starts
            .as_ref()
            .map(|it| it.for_input(self.function(), dims, &loaded.categories))
            .transpose()?;
        let k =
            self.call.k.or(self.starts.as_ref().map(|starts| starts.most_centers())).unwrap_or(1);
        let (settings, is_sparse) =
            (self.call.settings(dims, k)?, self.call.side.layout.features.is_sparse());
        let dims = self.call.metric.axes(dims);
        let run = Run {
            function: self.function(),
            tasks: Tasks { settings, dims, is_sparse, starts },
            is_grouped: self.is_grouped(),
            keeps_payload: self.call.labels_rows,
            latest_fits: &self.latest_fits,
            checkpoint: self.call.checkpoint.as_deref(),
            algorithm: self.call.algorithm.name(),
            arguments: self.description(settings.method).arguments(),
        };
        Ok((run.fit(coordinator, loaded).await?, settings.method))
    }

    fn description(&self, method: Method) -> Description {
        let owned = |names: Vec<&str>| names.into_iter().map(String::from).collect();
        Description {
            method,
            metric: self.call.metric,
            features: owned(self.call.side.feature_names()),
            partition_by: owned(self.call.side.group_names()),
            standardizes: self.call.standardizes,
            fills: self.call.side.layout.fills,
            categorical: owned(self.call.side.categorical_names()),
            crs: self.crs.clone(),
            vocabulary: self
                .source
                .vocabulary
                .for_model(!self.call.side.input.clues.has_calls)
                .text(),
        }
    }
}

#[async_trait]
impl Algorithm for Fitting {
    fn outline(&self) -> Outline {
        let (call, k) = (&self.call, self.call.k.map(|k| ("k", k.to_string())));
        let mut steps = vec![Scan::NAME];
        steps.extend(self.source.reading.is_rescaled().then_some(Standardize::NAME));
        steps.extend(if self.is_grouped() { &[Gather::NAME, Census::NAME][..] } else { &[] });
        steps.extend(Run::STEPS.into_iter().chain([EmitFits::NAME]));
        let outline = self.source.outline(call.labels_rows);
        Outline {
            name: match call.algorithm {
                Kind::KMeans => "KMeansExec",
                Kind::Fuzzy => "FuzzyKMeansExec",
                Kind::Dirichlet => "DirichletExec",
            },
            settings: k.into_iter().chain(settings(&call.side, call.metric)).collect(),
            steps,
            counters: &[ROWS, UNUSABLE_ROWS, PASSES],
            rows: if call.labels_rows || self.is_grouped() { outline.rows } else { call.k },
            ..outline
        }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (loaded, _) = load(coordinator, &self.source, None).await?;
        if let Some(starts) = &self.starts {
            self.source
                .vocabulary
                .check_model(self.function(), &Vocabulary::parse(&starts.vocabulary))?;
        }
        let fits = match loaded.dims.filter(|_| loaded.totals.rows > 0) {
            Some(dims) => Some(self.fit(coordinator, &loaded, dims).await?),
            None => None,
        };
        if let Some(columns) = self.per_row.clone() {
            return Ok(Arc::new(EmitFits::of_rows(self.function(), fits, columns, &loaded)));
        }
        let fits = fits.map(|(groups, method)| {
            let FitCall { algorithm, side, .. } = &self.call;
            let description = self.description(method);
            let output = ModelOutput::new(
                *algorithm,
                description,
                loaded.categories.clone(),
                side,
                &self.columns,
                groups.workspace,
            );
            (groups, Output::Model(output))
        });
        Ok(Arc::new(EmitFits { function: self.function().into(), fits, unusable: None }))
    }
}

/// For `EXPLAIN`.
pub(super) fn settings(side: &Side, metric: Metric) -> Vec<(&'static str, String)> {
    let lists = [("features", side.feature_names()), ("partition_by", side.group_names())];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(name, names)| (name, format!("[{}]", names.join(", "))));
    lists.chain([("metric", metric_name(metric).into())]).collect()
}
