//! What `lsh_knn` and `lsh_join` add to the exact join.

use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;
use pknn_kernels::approximate::hashing::{
    Goal, MAX_HASHES, MAX_PROBES, MAX_TABLES, Method, Overrides,
};

use crate::signature::{Omitted, argument};
use crate::space::shared;
use crate::{Argument, Arguments, Kind, Space};

const METHOD_NAMES: [&str; 4] = ["auto", "multiprobe", "simple", "entropy"];
const METHODS: [Option<Method>; 4] =
    [None, Some(Method::Multiprobe), Some(Method::Simple), Some(Method::Entropy)];
const ROUTINGS: [&str; 2] = ["layered", "bucket"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    /// With no width, the layers hold equal shares of the rows.
    Layered {
        width: Option<f64>,
    },
    Bucket,
}

impl Routing {
    pub fn name(self) -> &'static str {
        ROUTINGS[usize::from(self == Self::Bucket)]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Hashing {
    pub goal: Goal,
    pub routing: Routing,
    /// Whether the call asks for a routing, and so for a shard in every partition.
    pub names_routing: bool,
}

pub fn method_name(method: Option<Method>) -> &'static str {
    METHOD_NAMES[METHODS.iter().position(|&known| known == method).unwrap_or(0)]
}

impl Hashing {
    /// Gives none for a function without these arguments.
    pub(super) fn of(arguments: &Arguments, space: &Space) -> Result<Option<Self>> {
        let (function, Some(method)) =
            (arguments.function, arguments.choice("method", &METHOD_NAMES, &METHODS))
        else {
            return Ok(None);
        };
        let [tables, hashes, probes] =
            ["tables", "hashes", "probes"].map(|name| arguments.optional(name));
        let (table_count, probe_count) = (tables.unwrap_or(1), probes.unwrap_or(1));
        if method == Some(Method::Simple) && probe_count > 1 {
            return plan_err!(
                "{function}: method => 'simple' probes one bucket of each table, so probes cannot be {probe_count}."
            );
        } else if table_count * probe_count > MAX_PROBES {
            return plan_err!(
                "{function}: tables => {table_count} times probes => {probe_count} is too many buckets for a query. The limit is {MAX_PROBES}."
            );
        } else if method.is_some() && space.base.layout.features.is_sparse() {
            return plan_err!(
                "{function}: sparse vectors are not hashed. Leave method out, for the exact join."
            );
        }
        if method.is_some() && space.condition.is_some() {
            return plan_err!(
                "{function}: hashing takes no condition. Leave method out, for the exact join."
            );
        }
        let is_hashable = matches!(space.metric, Metric::Euclidean | Metric::Cosine);
        if method.is_some() && !is_hashable && space.metric != Metric::Haversine {
            return plan_err!(
                "{function}: only euclidean and cosine are hashed. Leave method out, for the exact join."
            );
        }
        // Two features prune so well that `auto` takes the exact join.
        let method = method.filter(|_| is_hashable);
        let overrides = Overrides { tables, hashes, probes, width: arguments.optional("width") };
        let layered = Routing::Layered { width: arguments.optional("layer_width") };
        Ok(Some(Self {
            goal: Goal { method, recall: arguments.get("recall")?, overrides, seed: space.seed },
            names_routing: ["routing", "layer_width"]
                .iter()
                .any(|name| arguments.given(name).is_some()),
            routing: arguments
                .choice("routing", &ROUTINGS, &[layered, Routing::Bucket])
                .unwrap_or(layered),
        }))
    }
}

pub(super) const RECALL: Argument = argument(
    "recall",
    Kind::Above(0.0, 1.0),
    Omitted::Number(0.9),
    "The share of the exact join's pairs to find. The rest is tuned to it on a sample.",
);
pub(super) const METHOD: Argument = argument(
    "method",
    Kind::Choice(&METHOD_NAMES),
    Omitted::Choice("auto"),
    "Which buckets a query probes. auto is multiprobe, unless overlapping cells or the exact join are predicted to be faster.",
);
pub(super) const ROUTING: Argument = argument(
    "routing",
    Kind::Choice(&ROUTINGS),
    Omitted::Choice("layered"),
    "Whether a query is sent once to each layer of nearby buckets, or once to each bucket; never changes the result.",
);
pub(super) const TABLES: Argument = argument(
    "tables",
    Kind::Integer(1, MAX_TABLES as i64),
    Omitted::Inferred,
    "How many hash tables hold each row. Left out: tuned.",
);
pub(super) const HASHES: Argument = argument(
    "hashes",
    Kind::Integer(1, MAX_HASHES as i64),
    Omitted::Inferred,
    "How many hashes the rows of a bucket agree on. Left out: tuned.",
);
pub(super) const WIDTH: Argument = argument(
    "width",
    Kind::Above(0.0, f64::MAX),
    Omitted::Inferred,
    "How wide each hash's slabs are, in the features' units or, under cosine, on unit vectors. Left out: tuned.",
);
pub(super) const PROBES: Argument = argument(
    "probes",
    Kind::Integer(1, MAX_PROBES as i64),
    Omitted::Inferred,
    "How many buckets a query probes in each table. Left out: tuned.",
);
pub(super) const LAYER_WIDTH: Argument = argument(
    "layer_width",
    Kind::Above(0.0, f64::MAX),
    Omitted::Inferred,
    "How wide the layers of layered routing are, in slabs; never changes the result. Left out: so that they hold equal shares of the rows.",
);
pub(super) const SEED: Argument =
    Argument { description: "Varies the hashes and the sample.", ..shared::SEED };
