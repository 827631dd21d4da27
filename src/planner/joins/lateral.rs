//! Turns `LATERAL (.. ORDER BY distance LIMIT k)`, which DataFusion cannot run, into a join whose pairs are ranked.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, FetchType, Join, JoinType, LogicalPlan, LogicalPlanBuilder, SkipType, SortExpr, ident,
    lit, when,
};
use datafusion::optimizer::AnalyzerRule;

use super::is_enabled;
use super::measure::Measure;
use super::null_safe::refuse_null_safe_equality;
use super::rule::first_k;
use super::trees::{LEFT_ROW, beneath, columns_of, first_of_each, is_of, replaced};

/// Is true beside each row of the subquery, and so NULL where a left join found none.
const MATCHED: &str = "pknn.matched";

#[derive(Debug)]
pub(in crate::planner) struct RankLaterals;

impl AnalyzerRule for RankLaterals {
    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |node: LogicalPlan| {
            refuse_null_safe_equality(&node)?;
            let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
            let Some(subquery) = Subquery::of(&join.right) else {
                return Ok(Transformed::no(node));
            };
            match is_enabled(options).then(|| subquery.joined(join)).transpose()?.flatten() {
                Some(plan) => Ok(Transformed::yes(plan)),
                None => plan_err!(
                    "this LATERAL subquery cannot run as a nearest-neighbour join{}.\nWrite pknn_join(queries, base, {}, features => .., metric => '{}', condition => ..).",
                    match is_enabled(options) {
                        true =>
                            ". It must sort by a distance between the two sides, nearest first and NULLs last, and then only by its own columns, and have no OFFSET",
                        false => ", since pknn.rewrite_joins is false",
                    },
                    subquery.k.map_or("k".into(), |k| k.to_string()),
                    subquery.metric
                ),
            }
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }

    fn name(&self) -> &str {
        "pknn_rank_laterals"
    }
}

/// A correlated one that sorts by a distance, with all its expressions in terms of `rows`.
struct Subquery<'a> {
    rows: &'a LogicalPlan,
    selected: Vec<Expr>,
    tests: Vec<Expr>,
    order: Vec<SortExpr>,
    /// None unless it is a constant, without an offset.
    k: Option<u64>,
    metric: String,
}

impl<'a> Subquery<'a> {
    fn of(right: &'a LogicalPlan) -> Option<Self> {
        let is_correlated = |plan: &LogicalPlan| !plan.all_out_ref_exprs().is_empty();
        let (mut node, mut selected, mut tests, mut order) =
            (right, Vec::from_iter(columns_of(right)), Vec::new(), Vec::<SortExpr>::new());
        let (mut is_lateral, mut limit) = (false, None);
        while order.is_empty() || is_correlated(node) {
            match node {
                LogicalPlan::Subquery(subquery) if !is_lateral => {
                    (is_lateral, node) = (true, &subquery.subquery);
                    continue;
                }
                LogicalPlan::Limit(own) if is_lateral && limit.is_none() => limit = Some(own),
                LogicalPlan::Sort(sort) if limit.is_some() && order.is_empty() => {
                    order = sort.expr.clone()
                }
                LogicalPlan::Filter(filter) if !order.is_empty() => {
                    tests.push(filter.predicate.clone())
                }
                LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                    for expr in selected
                        .iter_mut()
                        .chain(&mut tests)
                        .chain(order.iter_mut().map(|key| &mut key.expr))
                    {
                        *expr = beneath(node, expr.clone())?;
                    }
                }
                _ if order.is_empty() => return None,
                _ => break,
            }
            node = *node.inputs().first()?;
        }
        let measure = order
            .iter()
            .filter(|key| key.expr.contains_outer())
            .find_map(|key| Measure::within(&key.expr).pop())?;
        let k = match (limit?.get_skip_type().ok()?, limit?.get_fetch_type().ok()?) {
            (SkipType::Literal(0), FetchType::Literal(k)) => k.map(|k| k as u64),
            _ => None,
        };
        Some(Self { rows: node, selected, tests, order, k, metric: measure.metric })
    }

    /// None if no search can stand for it.
    fn joined(&self, join: &Join) -> Result<Option<LogicalPlan>> {
        let on = join.filter.clone().filter(|it| *it != lit(true));
        let is_plain = join.on.is_empty()
            && (join.join_type == JoinType::Inner
                || join.join_type == JoinType::Left && on.is_none());
        let Some(k) = self.k.filter(|_| is_plain && self.rows.all_out_ref_exprs().is_empty())
        else {
            return Ok(None);
        };
        // Both sides may have one name.
        let own_name = |at: usize| format!("pknn.inner_{at}");
        let own = columns_of(self.rows).enumerate().map(|(at, column)| column.alias(own_name(at)));
        let right = LogicalPlanBuilder::from(self.rows.clone())
            .project(own.chain([lit(true).alias(MATCHED)]))?
            .build()?;
        let joined = |expr: &Expr| {
            replaced(expr.clone(), |part| match part {
                Expr::Column(column) => {
                    Some(ident(own_name(self.rows.schema().maybe_index_of_column(column)?)))
                }
                Expr::OuterReferenceColumn(_, column) if join.left.schema().has_column(column) => {
                    Some(Expr::Column(column.clone()))
                }
                _ => None,
            })
        };
        let all = |exprs: &[Expr]| exprs.iter().map(joined).collect::<Result<Vec<_>>>();
        let (selected, tests) = (all(&self.selected)?, all(&self.tests)?);
        let order = self
            .order
            .iter()
            .map(|key| Ok(key.with_expr(joined(&key.expr)?)))
            .collect::<Result<Vec<_>>>()?;
        let is_stuck = |it: &Expr| {
            Ok(it.is_volatile()
                || matches!(it, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
        };
        let (own_tests, tests): (Vec<_>, Vec<_>) = tests
            .into_iter()
            .flat_map(split_conjunction_owned)
            .partition(|it| is_of(&right, it) && !it.contains_outer());
        if tests.iter().any(|it| it.exists(is_stuck).unwrap_or(true)) {
            return Ok(None);
        }
        let right = own_tests
            .into_iter()
            .try_fold(LogicalPlanBuilder::from(right), LogicalPlanBuilder::filter)?
            .build()?;
        let left =
            LogicalPlanBuilder::from(join.left.clone()).window([row_number().alias(LEFT_ROW)])?;
        let pairs = left
            .join_on(right, join.join_type, [conjunction(tests).unwrap_or(lit(true))])?
            .build()?;
        let can_search = matches!(&pairs, LogicalPlan::Join(pairs) if first_k(pairs, &[ident(LEFT_ROW)], &order, k.max(1)).is_some());
        if !can_search {
            return Ok(None);
        }
        let pairs = match k {
            0 if join.join_type == JoinType::Inner => {
                LogicalPlanBuilder::from(pairs).limit(0, Some(0))?.build()?
            }
            0 => return Ok(None),
            _ => first_of_each(pairs, order, k)?,
        };
        let named = selected.into_iter().zip(join.right.schema().columns()).map(
            |(value, Column { relation, name, .. })| {
                let is_null_anyway = join.join_type == JoinType::Inner
                    || value.try_as_col().is_some_and(|it| !join.left.schema().has_column(it));
                Ok(if is_null_anyway { value } else { when(ident(MATCHED), value).end()? }
                    .alias_qualified(relation, name))
            },
        );
        let rows = LogicalPlanBuilder::from(pairs)
            .project(columns_of(&join.left).map(Ok).chain(named).collect::<Result<Vec<_>>>()?)?;
        on.into_iter().try_fold(rows, LogicalPlanBuilder::filter)?.build().map(Some)
    }
}
