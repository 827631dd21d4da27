//! The planned inputs of a search, from their scans to their cells.

use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use pknn_kernels::Metric;
use pknn_kernels::metric::bits::words_for;
use pknn_udfs::neighbors::Origin;
use pknn_udfs::{Side, Space, metric_name};

use super::filters::mark_passing;
use super::slices::least_workspace;
use super::{Condition, Filters};
use crate::common::Plan;
use crate::rows::{Loaded, MatchGroups, PerRow, Reading, Role, Scan, Source, Standardize, load};
use crate::runtime::{Coordinator, Step};
use crate::search::cells::Demand;

/// The columns that each input must carry beside its id.
#[derive(Default)]
pub(crate) struct Kept {
    pub base: Vec<usize>,
    pub queries: Vec<usize>,
    /// How many pairs of one list repeat them.
    pub repeats: usize,
    /// As in [`Reading::packed`], for the side that asks.
    pub packed: usize,
}

impl Kept {
    /// That of a column of either side in its payload, which has it from now on.
    pub fn position(&mut self, space: &Space, origin: Origin) -> usize {
        match origin {
            Origin::Query(column) if space.queries.is_some() => {
                position_among(&mut self.queries, column)
            }
            Origin::Query(column) | Origin::Neighbor(column) => {
                position_among(&mut self.base, column)
            }
            Origin::Rank | Origin::Distance | Origin::NearestPoint => 0,
        }
    }
}

/// The position in a payload of a column that is `kept` from now on, or else of the id.
pub(crate) fn position_among(kept: &mut Vec<usize>, column: Option<usize>) -> usize {
    let Some(column) = column else { return 0 };
    1 + kept.iter().position(|&known| known == column).unwrap_or_else(|| {
        kept.push(column);
        kept.len() - 1
    })
}

#[derive(Debug)]
pub(crate) struct Inputs {
    pub space: Space,
    base: Source,
    queries: Option<Source>,
    pub condition: Option<Condition>,
    pub(super) keeps_unmatched: bool,
    /// See [`Search::asked_column`](super::Search::asked_column).
    pub(super) asked_column: Option<usize>,
    /// How many rows of the base a query needs for a result, if having fewer deserves a warning.
    pub least_base_rows: Option<u64>,
    /// See [`Search::finds_nearest_points`](super::Search::finds_nearest_points).
    pub finds_nearest_points: bool,
}

impl Inputs {
    pub async fn plan(
        session: &dyn Session,
        space: &Space,
        mut kept: Kept,
        filters: Filters,
        keeps_unmatched: bool,
    ) -> Result<Self> {
        let (copies, packed) = (Reading::LEAST_COPIES + 2 * kept.repeats, kept.packed);
        let source = async |mut side: Side, role, mut kept: Vec<usize>, filter: Option<Expr>| {
            // Rows without an id are numbered first.
            let is_filtered = filter.is_some() && side.layout.id.is_none();
            match filter {
                Some(filter) if is_filtered => kept.push(mark_passing(&mut side, filter)?),
                Some(filter) => {
                    side.input.plan =
                        LogicalPlanBuilder::from(side.input.plan).filter(filter)?.build()?
                }
                None => {}
            }
            let (input, layout) = side.select(&kept)?;
            let is_embedded_once = space.standardizes
                || layout.fills_or_encodes()
                || space.metric == Metric::Haversine;
            let is_asking = role == Role::Queries || space.queries.is_none();
            let reading = Reading {
                role,
                is_only_input: space.queries.is_none(),
                metric: space.metric,
                standardizes: space.standardizes,
                is_narrow: !is_embedded_once && side.layout.features.fit_float32(side.fields()),
                keeps_unmatched: keeps_unmatched && is_asking,
                packed: if is_asking { packed } else { 0 },
                is_filtered,
                seed: space.seed,
                copies,
                ..Reading::plain(&side, layout)
            };
            Source::plan(session, &input, reading).await
        };
        let (mut base, mut queries, mut asked_column) = (space.base.clone(), None, None);
        if let Some(side) = space.queries.clone() {
            queries = Some(source(side, Role::Queries, kept.queries, filters.queries).await?);
        } else if let Some(filter) = filters.queries {
            kept.base.push(mark_passing(&mut base, filter)?);
            asked_column = Some(kept.base.len());
        }
        Ok(Self {
            space: space.clone(),
            base: source(base, Role::Base, kept.base, filters.base).await?,
            least_base_rows: queries.as_ref().map(|_| 1),
            queries,
            condition: None,
            finds_nearest_points: false,
            keeps_unmatched,
            asked_column,
        })
    }

    /// For a function that adds columns to each row. `columns` are those of its result that the query uses.
    /// The payload ends in the input's column `last`, for the function's own use.
    pub async fn plan_per_row(
        session: &dyn Session,
        space: &Space,
        columns: &[usize],
        filters: &[Expr],
        last: Option<usize>,
    ) -> Result<(Self, PerRow)> {
        let (output, mut own, packed) = PerRow::plan_packed(space.asking(), columns);
        // Packing leaves one column for many.
        let (first, mut tested) = (own.len() - packed.saturating_sub(1), Vec::new());
        let position = |origin| match origin {
            Origin::Query(column @ Some(_)) | Origin::Neighbor(column @ Some(_)) => {
                first + position_among(&mut tested, column)
            }
            _ => 0,
        };
        let condition =
            space.condition.as_ref().map(|it| Condition::new(it, position)).transpose()?;
        own.extend(tested.into_iter().chain(last));
        let origin = |name: &str| Some(space.asking().fields().find(name)?.0);
        let (mut filters, mut kept) =
            (Filters::new(space, filters, origin)?, Kept { packed, ..Kept::default() });
        if space.queries.is_some() {
            kept.queries = own;
        } else {
            // A row's result depends on those of its neighbours.
            (kept.base, filters.queries) = (own, None);
        }
        Ok((Self { condition, ..Self::plan(session, space, kept, filters, true).await? }, output))
    }

    /// For a join that its user did not write as a call, and so is warned of nothing.
    pub fn read_as_plain_sql(&mut self, keeps_unusable: bool) {
        self.least_base_rows = None;
        for source in self.queries.iter_mut().chain([&mut self.base]) {
            (source.reading.is_quiet, source.reading.keeps_unusable) = (true, keeps_unusable);
        }
    }

    /// The queries' is the first.
    pub fn plans(&self) -> Vec<Plan> {
        self.queries.iter().chain([&self.base]).map(|source| source.plan.clone()).collect()
    }

    /// For `EXPLAIN`.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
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
            ("condition", self.condition.as_ref().map(Condition::text)),
            ("recall", (space.recall < 1.0).then(|| space.recall.to_string())),
            ("pivots", Some(space.pivots.map_or("auto".into(), |pivots| pivots.to_string()))),
        ];
        shared.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn loading_steps(&self) -> Vec<&'static str> {
        let is_grouped = !self.space.base.layout.groups.is_empty();
        [Scan::NAME]
            .into_iter()
            .chain(self.base.reading.is_rescaled().then_some(Standardize::NAME))
            .chain(self.least_base_rows.filter(|_| is_grouped).map(|_| MatchGroups::NAME))
            .collect()
    }

    /// The base, and any other table of queries.
    pub async fn load(&self, coordinator: &Coordinator) -> Result<(Loaded, Option<Loaded>)> {
        let (base, queries) = load(coordinator, &self.base, self.queries.as_ref()).await?;
        if let Some(least) = self.least_base_rows {
            MatchGroups::report(coordinator, (&base, &self.base.reading), queries.as_ref(), least)
                .await?;
        }
        Ok((base, queries))
    }

    /// `neighbor_bytes` are those of the payload that a search takes from a neighbour, if it does not
    /// take the rows' own.
    pub fn demand(
        &self,
        base: &Loaded,
        queries: Option<&Loaded>,
        k: Option<usize>,
        neighbor_bytes: Option<usize>,
    ) -> Demand {
        let (setting, k) = (k.map_or("a search".into(), |k| format!("k = {k}")), k.unwrap_or(1));
        let (space, features) = (&self.space, base.dims.unwrap_or(1));
        let dims = if space.metric.counts_bits() { words_for(features) } else { features };
        let payload_bytes = [base, queries.unwrap_or(base)]
            .map(|side| (side.totals.payload_bytes / side.totals.rows.max(1)) as usize);
        let is_sparse = space.base.layout.features.is_sparse();
        let values = if is_sparse {
            base.totals.values.div_ceil(base.totals.rows.max(1)) as usize
        } else {
            dims
        };
        Demand {
            metric: space.metric,
            axes: if is_sparse { 1 } else { space.metric.axes(dims) },
            is_scanned: is_sparse || !space.metric.is_geometric(),
            is_approximate: false,
            is_conditioned: false,
            is_shaped: self.finds_nearest_points
                || queries.into_iter().chain([base]).any(|it| it.totals.shape_bytes > 0),
            is_grouped: !space.base.layout.groups.is_empty(),
            k,
            pivots: space.pivots,
            strategy: space.strategy,
            seed: space.seed,
            least_workspace: least_workspace(
                k,
                neighbor_bytes.unwrap_or(payload_bytes.iter().sum()),
                values,
            ),
            purpose: format!(
                "{setting}, with {features} features and {} bytes of id and kept columns,",
                payload_bytes[0]
            ),
        }
    }
}
