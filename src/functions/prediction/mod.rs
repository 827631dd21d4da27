//! `knn_classify` and `knn_regress`: a join whose lists become one value each, as soon as they are found.

mod votes;

use std::sync::Arc;

use arrow::datatypes::{Float64Type, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use pknn_udfs::Arguments;
use pknn_udfs::prediction::PredictionCall;
use serde::{Deserialize, Serialize};

use self::votes::{means, votes};
use crate::common::numbers;
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::{LOADING, PerRow, Role, Unmatched, scanned};
use crate::runtime::{Algorithm, AnyStep, Coordinator, Outline, Partition, Step, StepLists, steps};
use crate::search::{
    CellId, CellSearch, Condition, Filters, Inputs, Kept, LastStep, Limits, NeighborhoodFunction,
    Neighbors, SEARCHING, Search,
};

pub(crate) const STEPS: StepLists = &[LOADING, SEARCHING, steps![FindGaps, LastStep<Predict>]];
/// In a neighbour's payload.
const TARGET: usize = 1;

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(PredictionCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for PredictionCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn takes_filters(&self) -> bool {
        self.space.recall == 1.0
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (space, is_self_join) = (&self.space, self.space.queries.is_none());
        let mut kept = Kept { base: vec![self.target], ..Kept::default() };
        let mut position = |origin| kept.position(space, origin);
        let condition =
            space.condition.as_ref().map(|it| Condition::new(it, &mut position)).transpose()?;
        let past_gaps = is_self_join
            .then(|| Condition::new(&self.condition_with_target(), position))
            .transpose()?;
        // The result's own columns come last, so that a neighbour can leave them behind.
        let (neighbor_columns, (output, own)) =
            (1 + kept.base.len(), PerRow::plan(space.asking(), &selection.columns));
        let asking = if is_self_join { &mut kept.base } else { &mut kept.queries };
        let output = output.after(asking.len());
        asking.extend(own);

        let mut filters = Filters::new(space, &selection.filters, |name| {
            Some(space.asking().fields().find(name)?.0)
        })?;
        let column = |at: usize| Expr::from(space.base.input.plan.schema().qualified_field(at));
        filters.require(space, &self.required);
        let has_target = (!is_self_join).then(|| self.is_known(column(self.target)));
        filters.base = conjunction(filters.base.into_iter().chain(has_target));
        let mut inputs = Inputs::plan(session, space, kept, filters, true).await?;
        inputs.condition = condition;
        inputs.least_base_rows.take_if(|_| !self.required.is_empty());
        let within = Limits::within(self.k, self.max_distance.unwrap_or(f64::INFINITY));
        let limits = Limits { includes_ties: self.includes_ties, ..within };
        let function = Predict {
            limits,
            is_self_join,
            is_vote: self.is_vote,
            power: self.power,
            neighbor_columns,
            output,
        };
        Planned::rounds(Prediction { search: CellSearch { function, inputs }, past_gaps })
    }
}

#[derive(Debug)]
struct Prediction {
    search: CellSearch<Predict>,
    /// With one input, the condition for when some rows lack a target. A search under one costs more.
    past_gaps: Option<Condition>,
}

#[async_trait]
impl Algorithm for Prediction {
    fn outline(&self) -> Outline {
        let mut outline = self.search.outline();
        if self.past_gaps.is_some() {
            outline.steps.insert(self.search.inputs.loading_steps().len(), FindGaps::NAME);
        }
        outline
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (base, queries) = self.search.inputs.load(coordinator).await?;
        let has_gaps = self.past_gaps.is_some() && coordinator.run(FindGaps).await?.contains(&true);
        let condition = if has_gaps { &self.past_gaps } else { &self.search.inputs.condition };
        Ok(self
            .search
            .search_under(coordinator, (&base, queries.as_ref()), condition.clone())
            .await?
            .0)
    }
}

/// Reports whether any row lacks a target.
#[derive(Debug, Serialize, Deserialize)]
struct FindGaps;

impl Step for FindGaps {
    const NAME: &str = "FindGapsExec";
    type Report = bool;

    fn run(&self, partition: &Partition) -> Result<bool> {
        for rows in partition.read(scanned(Role::Base)) {
            let targets = &rows?.payload.0[TARGET];
            let has_nan = targets.data_type().is_floating()
                && numbers::<Float64Type>(targets, 0.0)?.iter().any(|it| it.is_nan());
            if has_nan || targets.logical_null_count() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Predict {
    limits: Limits,
    is_self_join: bool,
    is_vote: bool,
    power: Option<f64>,
    neighbor_columns: usize,
    output: PerRow,
}

impl NeighborhoodFunction for Predict {
    const LAST_STEP: &str = "PredictExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        let name = if self.is_vote { "KnnClassifyExec" } else { "KnnRegressExec" };
        let settings = self.limits.k.map(|k| ("k", k.to_string())).into_iter().collect();
        Outline { name, settings, rows, ..Outline::default() }
    }

    fn neighbors(&self) -> Neighbors {
        Neighbors::Rows(self.neighbor_columns)
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        let candidates = rows - usize::from(self.is_self_join);
        (candidates > 0)
            .then_some(Limits { k: self.limits.k.map(|k| k.min(candidates)), ..self.limits })
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let predict = if self.is_vote { votes } else { means };
        search.emit_per_query(partition, home, &self.output, |found| {
            predict(found, &found.pairs.payload.0[TARGET], self.power)
        })
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.output.emit_unmatched(partition, unmatched)
    }
}
