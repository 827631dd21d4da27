//! Finds the joins that a distance limits or ranks, once filters have been pushed into them.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result, ScalarValue};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder,
    Operator, SortExpr, WindowFunctionDefinition, ident, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use pknn_udfs::neighbors::JOIN;

use super::exposing::with_known_distances;
use super::is_enabled;
use super::measure::Measure;
use super::nearest_join::{NearestJoin, Ranking};
use super::trees::{
    LEFT_ROW, beneath, columns_of, contains, first_of_each, is_closed, is_of, is_total, with_first,
};

#[derive(Debug)]
pub(in crate::planner) struct RewriteJoins;

impl OptimizerRule for RewriteJoins {
    fn name(&self) -> &str {
        "pknn_rewrite_joins"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let rewritten = match &plan {
            _ if !is_enabled(&config.options()) => None,
            LogicalPlan::Filter(filter) => ranked(filter).transpose()?,
            LogicalPlan::Join(join) => within(join).map(NearestJoin::into_plan).transpose()?,
            _ => with_known_distances(&plan)?,
        };
        Ok(rewritten.map_or(Transformed::no(plan), Transformed::yes))
    }
}

fn tests_of(join: &Join) -> Vec<Expr> {
    let keys = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    keys.chain(
        join.filter.iter().flat_map(split_conjunction).filter(|&it| *it != lit(true)).cloned(),
    )
    .collect()
}

/// Each way in which the join can search one side for the other's rows.
fn searches(join: &Join, measure: &Measure) -> impl Iterator<Item = NearestJoin> {
    let (tests, sides) = (tests_of(join), [&*join.left, &*join.right]);
    let is_float =
        |key: &Expr| key.get_type(&join.schema).is_ok_and(|it| it.is_floating() || it.is_nested());
    // A hash join has its own idea of equal floats.
    let is_plain = join.null_equality == NullEquality::NullEqualsNothing
        && !join.on.iter().any(|it| is_float(&it.0));
    let asking: &[usize] = match join.join_type {
        _ if !is_plain => &[],
        JoinType::Inner => &[0, 1],
        JoinType::Left => &[0],
        JoinType::Right => &[1],
        _ => &[],
    };
    asking.iter().filter_map(move |&asking| {
        let (sides, mut measure) = ([sides[asking], sides[1 - asking]], measure.clone());
        let is_own = |side: usize, vector: &Expr| {
            !vector.column_refs().is_empty() && is_of(sides[side], vector)
        };
        if !is_own(0, &measure.vectors[0]) {
            measure.vectors.reverse();
        }
        let limits = tests
            .iter()
            .flat_map(Measure::comparisons)
            .filter(|(it, _, bound)| it.call == measure.call && is_of(sides[0], bound));
        let max_distance =
            limits.filter_map(|(it, op, bound)| it.limit(op, bound)).reduce(f64::min);
        (is_own(0, &measure.vectors[0]) && is_own(1, &measure.vectors[1])).then(|| NearestJoin {
            sides: sides.map(LogicalPlan::clone),
            measure,
            tests: tests.clone(),
            max_distance,
            ranking: None,
            keeps_unmatched: join.join_type != JoinType::Inner,
            plain: LogicalPlan::Join(join.clone()),
        })
    })
}

impl NearestJoin {
    fn loses_no_error(&self) -> bool {
        self.tests.iter().all(|test| is_total(test, self.plain.schema(), &self.measure.call))
    }

    fn can_run(&self) -> bool {
        is_closed(&self.plain).unwrap_or(false) && !self.tests.iter().any(Expr::is_volatile)
    }

    /// For the first k pairs of each query, in this `order`.
    fn with_ranking(mut self, order: &[SortExpr], k: u64) -> Option<Self> {
        let mut keys = order.iter().filter(|key| !is_of(&self.sides[0], &key.expr));
        let (first, call) = (keys.next()?, &self.measure.call);
        let rising = |key: &SortExpr| match key.expr.get_type(self.plain.schema()).ok()? {
            _ if !is_of(&self.sides[1], &key.expr) => None,
            _ if key.asc => Some(key.clone()),
            whole if whole.is_signed_integer() => Some(
                key.with_expr(lit(ScalarValue::new_negative_one(&whole).ok()?) - key.expr.clone()),
            ),
            _ => None,
        };
        let ties = keys.map(rising).collect::<Option<_>>()?;
        let rejects_null = |test: &Expr| match test {
            Expr::IsNotNull(measured) => Measure::of(measured).is_some_and(|it| it.call == *call),
            _ => Measure::comparisons(test).any(|it| it.0.call == *call),
        };
        let fills = !self.tests.iter().any(rejects_null);
        let takes_k =
            JOIN.all_arguments().any(|it| it.name == "k" && it.accept(&k.into()).is_some());
        let has_nulls_last =
            !fills || !(first.nulls_first || self.tests.iter().any(|test| contains(test, call)));
        let is_nearest_first =
            Measure::of(&first.expr).is_some_and(|it| it.call == *call && it.rises() == first.asc);
        // Every pair that is left has a distance.
        self.tests.retain(|test| *test != call.clone().is_not_null());
        self.ranking = Some(Ranking { k, ties, fills });
        (takes_k && has_nulls_last && is_nearest_first).then_some(self)
    }
}

fn within(join: &Join) -> Option<NearestJoin> {
    let measures =
        Vec::from_iter(tests_of(join).iter().flat_map(Measure::comparisons).map(|it| it.0));
    measures
        .iter()
        .flat_map(|measure| searches(join, measure))
        .find(|it| it.max_distance.is_some() && it.loses_no_error() && it.can_run())
}

/// The search for the first k pairs of each value of `partitions`. Its join may not yet be able to run.
pub(super) fn first_k(
    join: &Join,
    partitions: &[Expr],
    order: &[SortExpr],
    k: u64,
) -> Option<NearestJoin> {
    let measure = order.iter().find_map(|key| Measure::of(&key.expr))?;
    searches(join, &measure)
        .filter(|it| partitions.iter().all(|key| is_of(&it.sides[0], key)))
        .find_map(|it| it.with_ranking(order, k))
}

/// The highest number in `column` that passes.
fn highest(test: &Expr, column: &Expr) -> Option<u64> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    let bound = right.as_literal().filter(|it| **left == *column && it.data_type().is_integer())?;
    let ScalarValue::UInt64(Some(bound)) = bound.cast_to(&DataType::UInt64).ok()? else {
        return None;
    };
    match op {
        Operator::Eq | Operator::LtEq => Some(bound),
        Operator::Lt => bound.checked_sub(1),
        _ => None,
    }
}

/// A filter on the `row_number()` of a join's pairs.
fn ranked(filter: &Filter) -> Option<Result<LogicalPlan>> {
    let (mut predicate, mut node) = (filter.predicate.clone(), &*filter.input);
    let window = loop {
        if let LogicalPlan::Window(window) = node {
            break window;
        }
        let is_picking =
            node.expressions().into_iter().all(|it| it.unalias().try_as_col().is_some());
        predicate = beneath(node, predicate).filter(|_| is_picking)?;
        node = *node.inputs().first()?;
    };
    let ([numbering], number) = (&window.window_expr[..], columns_of(node).last()?) else {
        return None;
    };
    let Expr::WindowFunction(call) = numbering.clone().unalias_nested().data else { return None };
    let is_row_number = call.fun == WindowFunctionDefinition::WindowUDF(row_number_udwf())
        && call.params.filter.is_none();
    let k = split_conjunction(&predicate)
        .into_iter()
        .filter_map(|test| highest(test, &number))
        .min()
        .filter(|_| is_row_number)?;

    let (mut partitions, mut order, mut node, mut between) =
        (call.params.partition_by, call.params.order_by, &*window.input, Vec::new());
    let join = loop {
        if let LogicalPlan::Join(join) = node {
            break join;
        }
        for expr in partitions
            .iter_mut()
            .chain(order.iter_mut().map(|key| &mut key.expr))
            .chain(&mut between)
        {
            *expr = beneath(node, expr.clone())?;
        }
        between.extend(node.expressions());
        node = *node.inputs().first()?;
    };
    let mut search = first_k(join, &partitions, &order, k).filter(NearestJoin::can_run)?;
    // No other plan can run a LATERAL subquery, so none has errors to keep.
    let is_lateral = partitions == [ident(LEFT_ROW)];
    let mut computed = between.iter().chain(&partitions).chain(order.iter().map(|key| &key.expr));
    if !(is_lateral
        || search.loses_no_error()
            && computed.all(|it| is_total(it, &join.schema, &search.measure.call)))
    {
        return None;
    }
    let needs_no_window = is_lateral && search.measure.slack == 0.0;
    let rewrite = || {
        if needs_no_window {
            search.plain = first_of_each(search.plain, order, k)?;
        }
        let is_join = |node: &LogicalPlan| matches!(node, LogicalPlan::Join(_));
        let (table, whole) = (search.into_plan()?, LogicalPlan::Filter(filter.clone()));
        if !needs_no_window {
            return with_first(whole, is_join, table);
        }
        let pairs = with_first(LogicalPlan::clone(&window.input), is_join, table)?;
        let columns = columns_of(&pairs).chain([lit(1u64).alias(number.schema_name().to_string())]);
        let numbered = LogicalPlanBuilder::from(pairs).project(columns)?.build()?;
        with_first(whole, |node| matches!(node, LogicalPlan::Window(_)), numbered)
    };
    Some(rewrite())
}
