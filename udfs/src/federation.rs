//! `federated_knn(federation, point, k)`, and the table that an owner serves.

use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;
use pknn_kernels::federation::default_exponent;
use serde::{Deserialize, Serialize};

use crate::columns::value_type;
use crate::features::MAX_DIMS;
use crate::measure::settle;
use crate::metrics::metric_name;
use crate::rows::INPUT;
use crate::signature::{Omitted, argument};
use crate::space::shared::{MAX_K, METRIC, STANDARDIZE};
use crate::{Arguments, Input, Kind, Side, Signature, Value};

pub const MAX_ROUNDS: usize = 256;
pub const MAX_EXPONENT: f64 = MAX_DIMS as f64;
/// Follow the shared columns.
pub const ADDED_COLUMNS: [&str; 2] = ["rank", "distance"];

pub static FEDERATED_KNN: Signature = Signature {
    name: "federated_knn",
    summary: "Returns the nearest rows of several owners' tables.",
    positional: 3,
    arguments: &[
        argument("federation", Kind::Path, Omitted::Error, "The path of a federation.toml."),
        argument("point", Kind::Point, Omitted::Error, "The place whose neighbours are wanted."),
        argument(
            "k",
            Kind::Integer(1, MAX_K),
            Omitted::Error,
            "How many rows to return. Each owner has a cap of its own.",
        ),
        argument(
            "method",
            Kind::Choice(&["approximate", "exact"]),
            Omitted::Inferred,
            "Whether owners share k by density, or search for the true radius, which reveals more. Left out: 'approximate' if rounds or exponent is given, and otherwise an error.",
        ),
        argument(
            "rounds",
            Kind::Integer(1, MAX_ROUNDS as i64),
            Omitted::Integer(8),
            "In how many rounds the approximate method hands out the k rows.",
        ),
        argument(
            "exponent",
            Kind::Above(0.0, MAX_EXPONENT),
            Omitted::Inferred,
            "The power that turns a radius into a volume. Left out: the number of features up to 8, and then half of it, but at least 8.",
        ),
    ],
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Approximate { rounds: usize, exponent: f64 },
    Exact,
}

#[derive(Clone, Debug)]
pub struct FederatedCall {
    pub path: String,
    pub point: Vec<f64>,
    pub k: usize,
    pub method: Method,
}

impl FederatedCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let point: Vec<f64> = arguments.get("point")?;
        let tuning = ["rounds", "exponent"].into_iter().find(|it| arguments.given(it).is_some());
        let method = match (arguments.optional::<String>("method").as_deref(), tuning) {
            (Some("exact"), None) => Method::Exact,
            (Some("exact"), Some(name)) => {
                return plan_err!("federated_knn: method => 'exact' takes no {name}.");
            }
            (None, None) => {
                return plan_err!(
                    "federated_knn: choose a method. method => 'exact' returns the true k nearest rows, but reveals how many rows lie within each radius that it tries, also beyond the answer.\nmethod => 'approximate' reveals only the owners' total density, but may miss some of the nearest rows, and its answer varies."
                );
            }
            _ => {
                let exponent =
                    arguments.optional("exponent").unwrap_or(default_exponent(point.len()));
                Method::Approximate { rounds: arguments.get("rounds")?, exponent }
            }
        };
        let (path, k) = (arguments.get("federation")?, arguments.get("k")?);
        Ok(Self { path, point, k, method })
    }
}

/// No function, but the arguments that the checks of an owner's table consult.
static OWNER: Signature =
    Signature { name: "owner", positional: 0, arguments: &[METRIC, STANDARDIZE], ..FEDERATED_KNN };

/// Without a `metric`, the features choose one.
fn measured(
    input: Input,
    features: &[String],
    metric: Option<Metric>,
    use_z: Option<bool>,
) -> Result<(Side, Metric)> {
    let mut given = vec![
        ("input", Value::Input(Box::new(input))),
        ("features", Value::Texts(features.to_vec())),
    ];
    given.extend(metric.map(|metric| ("metric", Value::Text(metric_name(metric).into()))));
    let mut arguments = Arguments::new(&OWNER, given);
    if let Some(use_z) = use_z {
        arguments.set("use_z", Value::Boolean(use_z));
    }
    let mut side = Side::single(&arguments)?;
    side.layout.id = None;
    let metric = settle(&arguments, std::slice::from_mut(&mut side), Metric::Euclidean)?;
    if side.layout.features.is_sparse() {
        return plan_err!("owner: a federation cannot search sparse vectors.");
    }
    Ok((side, metric))
}

pub fn default_metric(input: Input, features: &[String]) -> Result<Metric> {
    Ok(measured(input, features, None, None)?.1)
}

/// The system of an owner's coordinates, if they name one.
pub fn crs_name(side: &Side) -> Result<Option<String>> {
    Ok(side.crs()?.map(|crs| crs.to_string()))
}

/// Checks an owner's table. Also returns the positions of the `shared` columns.
pub fn owned_table(
    input: Input,
    features: &[String],
    metric: Metric,
    use_z: Option<bool>,
    shared: &[String],
) -> Result<(Side, Vec<usize>)> {
    let (side, _) = measured(input, features, Some(metric), use_z)?;
    let columns = side.columns(OWNER.name, INPUT);
    let shared = shared.iter().map(|name| {
        let Some(at) = columns.lookup(name)? else {
            let all = columns.list(&columns.positions(|_| true));
            return plan_err!("owner: cannot share '{name}'. The data's columns are {all}.");
        };
        match value_type(&columns.fields[at]) {
            kind if kind.is_nested() || kind.is_binary() => plan_err!(
                "owner: cannot share '{name}', which holds {kind}. Only numbers, text, booleans and times can be shared."
            ),
            _ => Ok(at),
        }
    });
    let shared = shared.collect::<Result<_>>()?;
    Ok((side, shared))
}
