//! Plans `pknn` and `pknn_join`, and streams each cell's pairs.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use pknn_udfs::Arguments;
use pknn_udfs::neighbors::{NeighborsCall, Origin};
use serde::{Deserialize, Serialize};

use super::filling::{Filling, ShareFillers};
use super::long_list::{LEAST_BLOCK_PAIRS, stream_list};
use super::output::Output;
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::functions::row_order::RowOrder;
use crate::rows::{LOADING, Loaded, Unmatched};
use crate::runtime::{Coordinator, Outline, Partition, StepLists, steps};
use crate::search::{
    CellId, CellSearch, Condition, Filters, Found, Inputs, LastStep, Limits, NeighborhoodFunction,
    Neighbors, SEARCHING, Search, whole,
};

pub(crate) const STEPS: StepLists = &[LOADING, SEARCHING, steps![ShareFillers, LastStep<Join>]];
/// By id, rank and neighbour.
pub(crate) const PAIR_ORDER: [usize; 3] = [0, 2, 1];
/// A larger k would take more memory than the radius join that it stands in for.
const MAX_K_FROM_A_FILTER: usize = 256;

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(NeighborsCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for NeighborsCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn row_order(&self, _: &Arguments) -> Result<Option<RowOrder>> {
        Ok(Some(RowOrder::Columns(PAIR_ORDER.into())))
    }

    /// An approximate search is tuned on all the rows, and on k.
    fn takes_filters(&self) -> bool {
        self.space.recall == 1.0
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        Planned::rounds(Join::plan(session, self, selection).await?)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Join {
    pub k: Option<usize>,
    max_distance: Option<f64>,
    pub includes_ties: bool,
    is_self_join: bool,
    slack: f64,
    filling: Option<Filling>,
    pub output: Output,
}

impl Join {
    pub async fn plan(
        session: &dyn Session,
        call: &NeighborsCall,
        selection: Selection,
    ) -> Result<CellSearch<Self>> {
        let (NeighborsCall { space, max_distance, .. }, filters) = (call, &selection.filters);
        let origin = |name: &str| Some(call.origins[call.schema.index_of(name).ok()?]);
        let of_query = |name: &str| match origin(name)? {
            Origin::Query(column) => column.or(space.asking().layout.id),
            _ => None,
        };
        let ranks =
            filters.iter().filter_map(upper_bound).filter(|it| origin(it.0) == Some(Origin::Rank));
        let (k, includes_ties) = match ranks.map(|(_, rank)| rank.max(1) as usize).min() {
            Some(rank) if rank <= call.k.unwrap_or(MAX_K_FROM_A_FILTER) => (Some(rank), false),
            _ => (call.k, call.includes_ties),
        };
        let filled = call.rewriting.as_ref().and_then(|it| it.filling.as_ref());
        let tested =
            space.condition.iter().chain(filled).flat_map(|it| &it.terms).map(|term| term.origin);
        let (mut output, mut kept) = Output::plan(call, &selection.columns, tested);
        kept.repeats = k.unwrap_or(LEAST_BLOCK_PAIRS);
        let mut place =
            |condition| Condition::new(condition, |origin| kept.position(&call.space, origin));
        let condition = space.condition.as_ref().map(&mut place).transpose()?;
        let filling =
            filled.map(place).transpose()?.map(|condition| Filling::new(condition, &mut output));
        let mut filters = Filters::new(space, filters, of_query)?;
        filters.require(space, &call.required);
        let mut inputs =
            Inputs::plan(session, space, kept, filters, call.keeps_unmatched || filling.is_some())
                .await?;
        if call.rewriting.is_some() {
            inputs.read_as_plain_sql(filling.is_some());
        } else if !call.required.is_empty() {
            // That an equality leaves some rows without neighbours is no surprise.
            inputs.least_base_rows = None;
        }
        inputs.condition = condition;
        inputs.finds_nearest_points =
            selection.columns.iter().any(|&at| call.origins[at] == Origin::NearestPoint);
        let (is_self_join, slack) =
            (space.queries.is_none(), call.rewriting.as_ref().map_or(0.0, |it| it.slack));
        Ok(CellSearch {
            function: Self {
                k,
                max_distance: *max_distance,
                includes_ties,
                is_self_join,
                slack,
                filling,
                output,
            },
            inputs,
        })
    }
}

/// The column that a filter limits, and the highest integer that passes.
fn upper_bound(filter: &Expr) -> Option<(&str, i64)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    let &ScalarValue::Int64(Some(bound)) = right.as_literal()? else { return None };
    let highest = match op {
        Operator::Eq | Operator::LtEq => bound,
        Operator::Lt => bound.saturating_sub(1),
        _ => return None,
    };
    Some((&left.try_as_col()?.name, highest))
}

#[async_trait]
impl NeighborhoodFunction for Join {
    const LAST_STEP: &str = "SupplementalSearchExec";

    fn outline(&self, queries: Option<usize>) -> Outline {
        let k = self.k.map(|k| ("k", k.to_string()));
        let max_distance = self.max_distance.map(|most| ("max_distance", most.to_string()));
        Outline {
            name: if self.is_self_join { "PknnExec" } else { "PknnJoinExec" },
            settings: k.into_iter().chain(max_distance).collect(),
            rows: queries.zip(self.k).map(|(queries, k)| queries.saturating_mul(k)),
            ..Outline::default()
        }
    }

    fn neighbors(&self) -> Neighbors {
        Neighbors::Rows(self.output.neighbor_columns)
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        let (candidates, includes_ties) =
            (rows - usize::from(self.is_self_join), self.includes_ties);
        let max_distance = self.max_distance.unwrap_or(f64::INFINITY);
        let within = Limits::within(self.k.map(|k| k.min(candidates)), max_distance);
        (candidates > 0).then_some(Limits { includes_ties, slack: self.slack, ..within })
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let (cell, schema) = (search.take_cell(partition, home)?, partition.result_schema());
        search.for_each_run(partition, home, &cell, |sources, queries, runs| {
            let batches = |slice: &[_], found: &Found, first_rank| {
                self.output.batches(&schema, &queries.payload, slice, found, first_rank)
            };
            let stream = |query, most_pairs| {
                let mut rank = 1;
                stream_list(sources, queries, query, most_pairs, |pairs| {
                    let found = Found { ends: vec![pairs.distances.len()], pairs };
                    partition.emit(batches(&whole(query..query + 1), &found, rank)?)?;
                    rank += found.len() as i64;
                    Ok(())
                })
            };
            let finish = |slice: &[_], found: Found| {
                let short = self
                    .filling
                    .as_ref()
                    .map(|_| Filling::short_lists(&queries.payload, slice, &found, self.k));
                Ok((batches(slice, &found, 1)?, short.transpose()?.flatten()))
            };
            sources.search_runs(queries, runs, finish, Some(&stream), |wave| {
                let (batches, short): (Vec<_>, Vec<_>) = wave.into_iter().unzip();
                short.iter().flatten().try_for_each(|short| short.keep(partition))?;
                partition.emit(batches.concat())
            })
        })
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        match self.filling.as_ref().zip(self.k) {
            Some((filling, k)) => filling.emit(partition, unmatched, k),
            None => self.output.emit_unmatched(partition, unmatched),
        }
    }

    async fn once_loaded(
        &self,
        coordinator: &Coordinator,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<()> {
        match self.filling.as_ref().zip(queries) {
            Some((filling, queries)) => filling.share(coordinator, base, queries).await,
            None => Ok(()),
        }
    }
}
