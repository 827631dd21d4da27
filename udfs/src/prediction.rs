//! `knn_classify` and `knn_regress`: each row's value, from its neighbours'.

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::{Result, plan_err};
use datafusion::functions::math::expr_fn::isnan;
use datafusion::logical_expr::{Expr, cast};
use pknn_kernels::Metric;

use crate::columns::Naming;
use crate::condition::CONDITION;
use crate::neighbors::signatures::{
    ANY_METRIC, BASE_FEATURES, BASE_ID, INCLUDE_TIES, K, MAX_DISTANCE,
};
use crate::neighbors::{equalities_as_groups, max_distance, require_limit};
use crate::per_row::{self, PREFIX};
use crate::rows::{BASE, INPUT, QUERIES};
use crate::signature::{Omitted, argument};
use crate::space::shared::*;
use crate::{Argument, Arguments, Condition, Kind, Signature, Space, value_type};

const ARGUMENTS: &[Argument] = &[
    argument("queries", Kind::Input, Omitted::Error, "The rows that get predictions."),
    argument(
        "base",
        Kind::Input,
        Omitted::Inferred,
        "The rows that have targets. Left out, also before a k by position: each query is predicted from the others.",
    ),
    K,
    argument(
        "target",
        Kind::Column,
        Omitted::Error,
        "The column to predict. A row where it is NULL or NaN is no neighbour.",
    ),
    argument(
        "weights",
        Kind::Choice(&["uniform", "distance"]),
        Omitted::Choice("uniform"),
        "Whether neighbours count alike, or by inverse distance; rows at distance 0 then take all the weight.",
    ),
    argument(
        "power",
        DISTANCE,
        Omitted::Number(1.0),
        "With weights => 'distance', the power of the inverse distance.",
    ),
    FEATURES,
    ID,
    BASE_FEATURES,
    BASE_ID,
    ANY_METRIC,
    STANDARDIZE,
    MISSING,
    CATEGORICAL,
    PARTITION_BY,
    MAX_DISTANCE,
    INCLUDE_TIES,
    PREFIX,
    USE_Z,
    CONDITION,
    RECALL,
    PIVOTS,
    PIVOT_STRATEGY,
    SUPPORT,
    MAX_K_DISTANCE,
    SEED,
];

pub static CLASSIFY: Signature = Signature {
    name: "knn_classify",
    summary: "Adds the class that each row's neighbours vote for, and its share of the vote.",
    positional: 3,
    arguments: ARGUMENTS,
};

pub static REGRESS: Signature = Signature {
    name: "knn_regress",
    summary: "Adds the mean of the target over each row's neighbours.",
    ..CLASSIFY
};

#[derive(Clone, Debug)]
pub struct PredictionCall {
    pub space: Space,
    pub k: Option<usize>,
    pub max_distance: Option<f64>,
    pub includes_ties: bool,
    /// A column of the base.
    pub target: usize,
    pub is_vote: bool,
    /// Of the inverse distance; none if neighbours count alike.
    pub power: Option<f64>,
    /// As in [`NeighborsCall`](crate::neighbors::NeighborsCall).
    pub required: Vec<usize>,
    pub schema: SchemaRef,
}

impl PredictionCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        require_limit(arguments)?;
        let (function, has_base) = (arguments.function, arguments.given("base").is_some());
        if let Some(name) = [BASE.features, BASE.id]
            .into_iter()
            .find(|it| !has_base && arguments.given(it).is_some())
        {
            return plan_err!("{function}: {name} is given, but no base.");
        }
        let first = if has_base { QUERIES } else { Naming { argument: QUERIES.argument, ..INPUT } };
        let mut space = Space::new(arguments, first, has_base.then_some(BASE))?;
        let name: String = arguments.get("target")?;
        let target = space
            .base
            .columns(function, if has_base { BASE } else { first })
            .comparable(&name, "target")?;
        let (field, is_vote) = (&space.base.fields()[target], function == CLASSIFY.name);
        let kind = value_type(field);
        let added = if is_vote {
            let mut prediction = Field::new("prediction", field.data_type().clone(), true);
            prediction.metadata_mut().extend(
                field.metadata().clone().into_iter().filter(|it| it.0.starts_with("ARROW:")),
            );
            vec![prediction, Field::new("probability", DataType::Float64, true)]
        } else if kind.is_numeric() || matches!(kind, DataType::Boolean | DataType::Null) {
            vec![Field::new("prediction", DataType::Float64, true)]
        } else {
            return plan_err!(
                "{function}: the target '{name}' holds {kind}, which has no mean. Cast it to a number, or use knn_classify."
            );
        };
        let schema = per_row::schema_with(arguments, space.asking().fields(), added)?;
        let mut max_distance = max_distance(arguments, &space)?;
        space.condition = space.condition.and_then(|it| it.without_limits(&mut max_distance));
        Ok(Self {
            required: equalities_as_groups(&mut space, true),
            power: power(arguments, space.metric)?,
            k: arguments.optional("k"),
            includes_ties: arguments.get("include_ties")?,
            max_distance,
            space,
            target,
            is_vote,
            schema,
        })
    }

    /// Whether a value of the target is known.
    pub fn is_known(&self, target: Expr) -> Expr {
        match value_type(&self.space.base.fields()[self.target]).is_floating() {
            true => isnan(cast(target, DataType::Float64)).is_false(),
            false => target.is_not_null(),
        }
    }

    /// For one input, some of whose rows lack a target.
    pub fn condition_with_target(&self) -> Condition {
        Condition::and_of_neighbor(
            self.space.condition.clone(),
            &self.space.base,
            self.target,
            |it| self.is_known(it),
        )
    }
}

fn power(arguments: &Arguments, metric: Metric) -> Result<Option<f64>> {
    let function = arguments.function;
    match arguments.get::<String>("weights")?.as_str() {
        "distance" if metric == Metric::InnerProduct => {
            plan_err!(
                "{function}: an inner product may be negative, so it cannot give weights => 'distance'."
            )
        }
        "distance" => arguments.get("power").map(Some),
        _ if arguments.get::<f64>("power")? != 1.0 && !arguments.is_trial => {
            plan_err!("{function}: power needs weights => 'distance'.")
        }
        _ => Ok(None),
    }
}
