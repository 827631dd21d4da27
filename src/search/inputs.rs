//! The planned inputs of an exact function, from their scans to their cells.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use pknn_kernels::Metric;
use pknn_udfs::{Side, Space, metric_name};

use super::slices::least_workspace;
use crate::cells::{Demand, Route, Sample, Split};
use crate::input::{Loaded, MatchGroups, Reading, Role, Scan, Source, Standardize, load};
use crate::lanes::{Counter, Head, Step};

pub(crate) const COUNTERS: &[Counter] = {
    use Counter::*;
    &[Rows, UnusableRows, Cells, EarlyRows, BoundsSent, SupportRows, DistancesComputed]
};

/// The columns that each input must carry beside its id.
#[derive(Default)]
pub(crate) struct Kept {
    pub base: Vec<usize>,
    pub queries: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Inputs {
    space: Space,
    base: Source,
    queries: Option<Source>,
    /// How many rows of the base a query needs for a result, if having fewer deserves a warning.
    pub least_base_rows: Option<u64>,
}

impl Inputs {
    pub async fn plan(
        session: &dyn Session,
        space: &Space,
        kept: Kept,
        keeps_unmatched: bool,
    ) -> Result<Self> {
        let source = async |side: &Side, role, kept: &[usize]| {
            let (input, layout) = side.select(kept)?;
            let is_embedded_once = space.standardizes || space.metric == Metric::Haversine;
            let reading = Reading {
                role,
                is_only_input: space.queries.is_none(),
                metric: space.metric,
                standardizes: space.standardizes,
                is_narrow: !is_embedded_once && side.layout.features.fit_float32(side.fields()),
                keeps_unmatched: keeps_unmatched
                    && (role == Role::Queries || space.queries.is_none()),
                seed: space.seed,
                ..Reading::plain(side, layout)
            };
            Source::plan(session, &input, reading).await
        };
        let base = source(&space.base, Role::Base, &kept.base).await?;
        let queries = match &space.queries {
            Some(side) => Some(source(side, Role::Queries, &kept.queries).await?),
            None => None,
        };
        Ok(Self {
            space: space.clone(),
            base,
            least_base_rows: queries.as_ref().map(|_| 1),
            queries,
        })
    }

    pub fn plans(&self) -> Vec<Arc<dyn ExecutionPlan>> {
        self.queries.iter().chain([&self.base]).map(|source| source.plan.clone()).collect()
    }

    /// For `EXPLAIN`, after the function's `own`.
    pub fn settings<const N: usize>(
        &self,
        own: [(&'static str, Option<String>); N],
    ) -> Vec<(&'static str, String)> {
        let (space, queries) = (&self.space, self.space.asking());
        let features = |side: &Side| format!("[{}]", side.feature_names().join(", "));
        let id = |side: &Side| {
            side.layout.id.map_or("row number", |at| side.fields()[at].name()).to_owned()
        };
        let groups = queries.group_names();
        let base = space.queries.as_ref().map(|_| &space.base);
        let shared = [
            ("features", Some(features(queries))),
            ("id", Some(id(queries))),
            ("base_features", base.map(features)),
            ("base_id", base.map(id)),
            ("partition_by", (!groups.is_empty()).then(|| format!("[{}]", groups.join(", ")))),
            ("metric", Some(metric_name(space.metric).into())),
            ("pivots", Some(space.pivots.map_or("auto".into(), |pivots| pivots.to_string()))),
        ];
        own.into_iter().chain(shared).filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn loading_steps(&self) -> Vec<&'static str> {
        let is_grouped = !self.space.base.layout.groups.is_empty();
        [Scan::NAME]
            .into_iter()
            .chain(self.space.standardizes.then_some(Standardize::NAME))
            .chain(self.least_base_rows.filter(|_| is_grouped).map(|_| MatchGroups::NAME))
            .collect()
    }

    /// Those that make the cells.
    pub fn steps(&self) -> Vec<&'static str> {
        [self.loading_steps(), vec![Sample::NAME, Route::NAME, Split::NAME]].concat()
    }

    /// The base, and any other table of queries.
    pub async fn load(&self, head: &Head) -> Result<(Loaded, Option<Loaded>)> {
        let (base, queries) = load(head, &self.base, self.queries.as_ref()).await?;
        if let Some(least) = self.least_base_rows {
            MatchGroups::report(head, (&base, &self.base.reading), queries.as_ref(), least).await?;
        }
        Ok((base, queries))
    }

    /// `neighbor_bytes` are those of the labels that a search takes from a neighbour, if it does not
    /// take the rows' own.
    pub fn demand(
        &self,
        base: &Loaded,
        queries: Option<&Loaded>,
        k: Option<usize>,
        neighbor_bytes: Option<usize>,
    ) -> Demand {
        let (setting, k) = (k.map_or("a search".into(), |k| format!("k = {k}")), k.unwrap_or(1));
        let (space, dims) = (&self.space, base.dims.unwrap_or(1));
        let label_bytes = [base, queries.unwrap_or(base)]
            .map(|side| (side.totals.label_bytes / side.totals.rows.max(1)) as usize);
        let is_sparse = space.base.layout.features.is_sparse();
        let values = if is_sparse {
            base.totals.values.div_ceil(base.totals.rows.max(1)) as usize
        } else {
            dims
        };
        Demand {
            metric: space.metric,
            axes: if is_sparse { 1 } else { space.metric.axes(dims) },
            is_sparse,
            is_grouped: !space.base.layout.groups.is_empty(),
            k,
            pivots: space.pivots,
            strategy: space.strategy,
            seed: space.seed,
            least_workspace: least_workspace(
                k,
                neighbor_bytes.unwrap_or(label_bytes.iter().sum()),
                values,
            ),
            purpose: format!(
                "{setting}, with {dims} features and {} bytes of id and kept columns,",
                label_bytes[0]
            ),
        }
    }
}
