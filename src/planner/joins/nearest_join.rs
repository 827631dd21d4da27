//! A join by a distance, as a table. Its scan is a `pknn_join` of just the columns that are read.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, Result, ScalarValue, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::functions::core::expr_fn::r#struct;
use datafusion::functions_nested::make_array::make_array_udf;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SortExpr,
    TableProviderFilterPushDown, TableType, cast, ident, lit, when,
};
use datafusion::physical_plan::ExecutionPlanProperties;
use pknn_kernels::Metric;
use pknn_udfs::geometry::{are_geometries, usual_metric};
use pknn_udfs::metric_name;
use pknn_udfs::neighbors::{JOIN, NeighborsCall, Rewriting};
use pknn_udfs::{Arguments, Condition, Input, Value, Written, item_of};

use super::fallback::FallbackExec;
use super::finite::finite;
use super::measure::Measure;
use super::trees::{columns_of, is_of, replaced};
use crate::common::{Plan, state_of};
use crate::functions::{self, CheckedCall, Planned, Selection};
use crate::planner::safe_filters::is_safe;
use crate::runtime::CoordinatorExec;

const DISTANCE: &str = "distance";

/// Which pairs of a query are its first k.
#[derive(Clone, Debug)]
pub(super) struct Ranking {
    pub k: u64,
    /// Of the base. Each rises.
    pub ties: Vec<SortExpr>,
    /// Whether pairs without a distance come last, and not never.
    pub fills: bool,
}

/// Its columns are `c0`, `c1` and so on for those of `plain`, and then the value of the measure's call.
#[derive(Clone, Debug)]
pub(super) struct NearestJoin {
    /// The queries and the base, in the order of the measure's vectors.
    pub sides: [LogicalPlan; 2],
    pub measure: Measure,
    pub tests: Vec<Expr>,
    pub max_distance: Option<f64>,
    pub ranking: Option<Ranking>,
    pub keeps_unmatched: bool,
    /// What it stands for.
    pub plain: LogicalPlan,
}

fn name_at(at: usize) -> String {
    format!("c{at}")
}

impl NearestJoin {
    /// With the columns of `plain`.
    pub fn into_plan(self) -> Result<LogicalPlan> {
        let columns = self.plain.schema().columns().into_iter().enumerate();
        let named = Vec::from_iter(
            columns.map(|(at, it)| ident(name_at(at)).alias_qualified(it.relation, it.name)),
        );
        LogicalPlanBuilder::scan(
            crate::planner::call_site::unique_name(JOIN.name),
            provider_as_source(Arc::new(self)),
            None,
        )?
        .project(named)?
        .build()
    }

    /// What the table's column at this position is.
    pub fn value_at(&self, at: usize) -> Expr {
        self.plain
            .schema()
            .columns()
            .get(at)
            .map_or_else(|| self.measure.call.clone(), |column| Expr::Column(column.clone()))
    }

    pub fn in_plain_terms(&self, expr: Expr) -> Result<Expr> {
        let schema = self.schema();
        replaced(expr, |it| Some(self.value_at(schema.index_of(&it.try_as_col()?.name).ok()?)))
    }

    /// A column of `plain`, as the call names it in its input and in its result.
    fn names_of(&self, column: &Column) -> Option<[String; 2]> {
        let name = name_at(self.plain.schema().maybe_index_of_column(column)?);
        Some([
            name.clone(),
            if self.sides[0].schema().has_column(column) {
                name
            } else {
                format!("neighbor_{name}")
            },
        ])
    }

    /// None unless it measures geometries. Within that, their metric if the call leaves it out.
    fn metric_of_geometries(&self) -> Result<Option<Option<Metric>>> {
        let Measure { call: Expr::ScalarFunction(call), vectors, is_ours: true, .. } =
            &self.measure
        else {
            return Ok(None);
        };
        let [a, b] = [
            vectors[0].to_field(self.sides[0].schema())?.1,
            vectors[1].to_field(self.sides[1].schema())?.1,
        ];
        let given = call.args.get(2).map(Expr::as_literal);
        are_geometries([&a, &b], given)
            .then(|| given.is_none().then(|| usual_metric([&a, &b], true)).transpose())
            .transpose()
    }

    /// `[x, y]` is read as two columns, and a list of float32 as that.
    fn features(&self, side: usize) -> Result<Vec<Expr>> {
        let (Measure { metric, is_ours, .. }, schema) = (&self.measure, self.sides[side].schema());
        let mut vector = &self.measure.vectors[side];
        if let Expr::Cast(Cast { expr, field }) = vector
            && item_of(field.data_type()).is_some_and(|item| *item.data_type() == DataType::Float64)
            && item_of(&expr.get_type(schema)?).is_some_and(|item| item.data_type().is_floating())
        {
            vector = expr;
        }
        let features = match vector {
            Expr::ScalarFunction(call)
                if call.func == make_array_udf()
                    && !["hamming", "jaccard"].contains(&&metric[..])
                    && call
                        .args
                        .iter()
                        .all(|it| it.get_type(schema).is_ok_and(|it| it.is_numeric())) =>
            {
                call.args.clone()
            }
            _ => vec![vector.clone()],
        };
        Ok(features
            .into_iter()
            .map(|it| if *is_ours { it } else { finite(it, metric == "cosine") })
            .collect())
    }

    /// A value that is never NULL, and sorts as the `ties` do. Without any, the base's rows are numbered.
    fn base_id(&self) -> Result<Option<Expr>> {
        let Some(Ranking { ties, .. }) = &self.ranking else { return Ok(Some(lit(false))) };
        let parts = |key: &SortExpr| {
            [
                if key.nulls_first {
                    key.expr.clone().is_not_null()
                } else {
                    key.expr.clone().is_null()
                },
                key.expr.clone(),
            ]
        };
        Ok(match &ties[..] {
            [] => None,
            [key] if !key.expr.nullable(self.sides[1].schema())? => Some(key.expr.clone()),
            // Every column of a file may hold NULL, and a struct is slow to carry.
            [key] if key.expr.get_type(self.sides[1].schema())?.is_integer() => {
                let beyond = if key.nulls_first { -1 << 64 } else { 1 << 64 };
                let null = ScalarValue::Decimal128(Some(beyond), 20, 0);
                Some(
                    when(key.expr.clone().is_null(), lit(null.clone()))
                        .otherwise(cast(key.expr.clone(), null.data_type()))?,
                )
            }
            _ => Some(r#struct(ties.iter().flat_map(parts).collect())),
        })
    }

    fn arguments(&self, read: &[Expr], filter: Option<Expr>) -> Result<Arguments> {
        let condition = conjunction(self.tests.clone()).unwrap_or(lit(true));
        let condition = replaced(condition, |part| match part {
            Expr::Column(column) => Some(ident(&self.names_of(column)?[1])),
            _ => self.measure.value_from(ident(DISTANCE)).filter(|_| *part == self.measure.call),
        })?;
        let names = Vec::from_iter(condition.column_refs().into_iter().map(|it| it.name.clone()));
        let kept = Vec::from_iter(
            read.iter().filter_map(|it| Some(self.names_of(it.try_as_col()?)?[0].clone())),
        );
        let usual = self.metric_of_geometries()?;
        let metric =
            usual.flatten().map_or(self.measure.metric.clone(), |it| metric_name(it).into());
        let mut given = vec![
            ("metric", Value::Text(metric)),
            ("keep_unmatched", Value::Boolean(self.keeps_unmatched)),
        ];
        given.extend(usual.map(|_| ("use_z", Value::Boolean(false))));
        let roles = [["queries", "features", "id"], ["base", "base_features", "base_id"]];
        for (side, ([input, features_name, id_name], id)) in
            roles.into_iter().zip([Some(lit(false)), self.base_id()?]).enumerate()
        {
            let features = self.features(side)?;
            let feature_names = Vec::from_iter((0..features.len()).map(|at| format!("f{at}")));
            let carried = self.sides[side].schema().columns().into_iter().filter_map(|column| {
                let [own, theirs] = self.names_of(&column)?;
                (kept.contains(&own) || names.contains(&theirs))
                    .then(|| Expr::Column(column).alias(own))
            });
            given.push((id_name, id.as_ref().map_or(Value::Null, |_| Value::Text("id".into()))));
            let columns = features
                .into_iter()
                .zip(&feature_names)
                .map(|(it, name)| it.alias(name))
                .chain(id.map(|it| it.alias("id")))
                .chain(carried);
            let mut rows = LogicalPlanBuilder::from(self.sides[side].clone());
            if let Some(filter) = filter.clone().filter(|_| side == 0) {
                rows = rows.filter(filter)?;
            }
            let plan = rows.project(columns)?.build()?;
            given.extend([
                (
                    input,
                    Value::Input(Box::new(Input { plan, path: None, clues: Default::default() })),
                ),
                (features_name, Value::Texts(feature_names)),
            ]);
        }
        given.extend((!kept.is_empty()).then_some(("keep", Value::Texts(kept))));
        given.extend(self.max_distance.map(|most| ("max_distance", Value::Number(most))));
        if let Some(ranking) = &self.ranking {
            given.extend([
                ("k", Value::Integer(ranking.k as i64)),
                ("include_ties", Value::Boolean(self.slack() > 0.0)),
            ]);
        }
        if !self.tests.is_empty() || self.slack() > 0.0 {
            given.push((
                "condition",
                Value::Condition(Written { names, plan: Arc::new(move |_| Ok(condition.clone())) }),
            ));
        }
        let mut arguments = Arguments::new(&JOIN, given);
        // Its notes would be of arguments that nobody wrote.
        arguments.is_trial = true;
        Ok(arguments)
    }

    fn slack(&self) -> f64 {
        self.ranking.as_ref().map_or(0.0, |_| self.measure.slack)
    }

    /// Its result has the values that are `read`, with NaN for no distance.
    async fn call(
        &self,
        session: &dyn Session,
        read: &[Expr],
        filter: Option<Expr>,
    ) -> Result<Plan> {
        let arguments = self.arguments(read, filter)?;
        let (mut call, always) =
            (NeighborsCall::new(&arguments)?, || Condition { expr: lit(true), terms: Vec::new() });
        let fills = self.ranking.as_ref().is_some_and(|it| it.fills);
        let filling = fills
            .then(|| call.whole_condition(&arguments))
            .transpose()?
            .map(|it| it.unwrap_or_else(always));
        call.rewriting = Some(Rewriting { slack: self.slack(), filling });
        if self.slack() > 0.0 {
            call.space.condition.get_or_insert_with(always);
        }
        let name = |value: &Expr| {
            value
                .try_as_col()
                .and_then(|it| self.names_of(it))
                .map_or(DISTANCE.into(), |[_, name]| name)
        };
        let columns = read
            .iter()
            .map(|value| call.schema.index_of(&name(value)))
            .collect::<Result<Vec<_>, _>>()?;
        let schema = Arc::new(call.schema.project(&columns)?);
        let planned = call.plan(session, Selection { columns, filters: Vec::new() }).await?;
        match (planned, functions::find(JOIN.name)) {
            (Planned::Rounds(algorithm), Some(function))
                if algorithm.outline().inputs.iter().all(|it| !it.boundedness().is_unbounded()) =>
            {
                Ok(Arc::new(CoordinatorExec::new(
                    algorithm,
                    function.steps,
                    schema,
                    session.config(),
                )))
            }
            _ => plan_err!("an input has no end"),
        }
    }
}

#[async_trait]
impl TableProvider for NearestJoin {
    fn schema(&self) -> SchemaRef {
        let fields = self
            .plain
            .schema()
            .fields()
            .iter()
            .enumerate()
            .map(|(at, field)| Field::clone(field).with_name(name_at(at)));
        Arc::new(Schema::new(Vec::from_iter(fields.chain([Field::new(
            DISTANCE,
            DataType::Float64,
            true,
        )]))))
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            let is_of_queries = is_safe(filter, &self.schema())
                && is_of(&self.sides[0], &self.in_plain_terms(Expr::clone(filter))?);
            Ok(if is_of_queries {
                TableProviderFilterPushDown::Inexact
            } else {
                TableProviderFilterPushDown::Unsupported
            })
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        let columns =
            projection.cloned().unwrap_or_else(|| (0..=columns_of(&self.plain).count()).collect());
        let (read, schema) = (
            Vec::from_iter(columns.iter().map(|&at| self.value_at(at))),
            Arc::new(self.schema().project(&columns)?),
        );
        let filter = conjunction(filters.to_vec()).map(|it| self.in_plain_terms(it)).transpose()?;
        let named = read
            .iter()
            .zip(schema.fields())
            .map(|(value, field)| value.clone().alias(format!("pknn.{}", field.name())));
        let plain = LogicalPlanBuilder::from(self.plain.clone()).project(named)?.build()?;
        let distance = read.iter().position(|value| *value == self.measure.call);
        let fills = self.ranking.as_ref().is_some_and(|it| it.fills);
        let call = self.call(session, &read, filter).await;
        FallbackExec::plan(state_of(session)?, call, distance.filter(|_| fills), plain, schema)
            .await
    }
}
