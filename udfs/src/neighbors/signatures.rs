//! The arguments of the neighbour joins.

use super::hashing;
use crate::condition::CONDITION;
use crate::metrics::METRICS;
use crate::signature::{Omitted, argument};
use crate::space::shared::*;
use crate::{Argument, Kind, Signature};

/// A function's own arguments, around those that all have.
macro_rules! arguments {
    ([$($inputs:expr),*], [$($own:expr),*], [$($tuning:expr),*]) => {
        &[
            $($inputs,)* K, FEATURES, ID, $($own,)* STANDARDIZE, PARTITION_BY, MAX_DISTANCE,
            INCLUDE_TIES, KEEP, KEEP_UNMATCHED, USE_Z, $($tuning),*
        ]
    };
    (exact $inputs:tt, [$($own:expr),*]) => {
        arguments!($inputs, [$($own,)* ANY_METRIC], [MISSING, CATEGORICAL, NEAREST_POINT, CONDITION, RECALL, PIVOTS, PIVOT_STRATEGY, SUPPORT, MAX_K_DISTANCE, SEED])
    };
    (hashed $inputs:tt, [$($own:expr),*]) => {{
        use hashing::{HASHES, LAYER_WIDTH, METHOD, PROBES, RECALL, ROUTING, SEED, TABLES, WIDTH};
        arguments!($inputs, [$($own,)* ANY_METRIC], [CONDITION, RECALL, METHOD, ROUTING, TABLES, HASHES, WIDTH, PROBES, LAYER_WIDTH, SEED])
    }};
}

pub static SELF_JOIN: Signature = Signature {
    name: "pknn",
    summary: "Returns each row's nearest other rows, exactly unless recall is below 1.",
    positional: 2,
    arguments: arguments!(exact[INPUT], []),
};

pub static JOIN: Signature = Signature {
    name: "pknn_join",
    summary: "Returns each query row's nearest base rows, exactly unless recall is below 1.",
    positional: 3,
    arguments: arguments!(exact [QUERIES, BASE], [BASE_FEATURES, BASE_ID]),
};

pub static HASHED_SELF_JOIN: Signature = Signature {
    name: "lsh_knn",
    summary: "Returns most of each row's nearest other rows, by hashing.",
    arguments: arguments!(hashed[INPUT], []),
    ..SELF_JOIN
};

pub static HASHED_JOIN: Signature = Signature {
    name: "lsh_join",
    summary: "Returns most of each query row's nearest base rows, by hashing.",
    arguments: arguments!(hashed [QUERIES, BASE], [BASE_FEATURES, BASE_ID]),
    ..JOIN
};

const INPUT: Argument =
    argument("input", Kind::Input, Omitted::Error, "The rows to join with each other.");
const QUERIES: Argument =
    argument("queries", Kind::Input, Omitted::Error, "The rows that get neighbours.");
const BASE: Argument =
    argument("base", Kind::Input, Omitted::Error, "The rows that can be neighbours.");
pub(crate) const K: Argument = argument(
    "k",
    Kind::Integer(1, MAX_K),
    Omitted::Inferred,
    "How many neighbours each row gets. Left out: all within max_distance.",
);
pub(crate) const ANY_METRIC: Argument = Argument {
    kind: Kind::Choice(&METRICS),
    description: "How distance is measured; haversine gives metres from longitude and latitude, hamming and jaccard compare bits, and inner_product is minus the dot product. Left out: haversine for degrees, or else euclidean.",
    ..METRIC
};
pub(crate) const BASE_FEATURES: Argument = argument(
    "base_features",
    Kind::Columns,
    Omitted::Inferred,
    "The base's features. Left out: named as the queries' are.",
);
pub(crate) const BASE_ID: Argument = argument(
    "base_id",
    Kind::Column,
    Omitted::Inferred,
    "The base's id; NULL numbers its rows. Left out: named as the queries' is, or else 'id'.",
);
pub(crate) const MAX_DISTANCE: Argument = argument(
    "max_distance",
    Kind::Number(f64::MIN, f64::MAX),
    Omitted::Inferred,
    "Drops the neighbours beyond this distance, which only an inner product makes negative. Left out: no limit.",
);
pub(crate) const INCLUDE_TIES: Argument = argument(
    "include_ties",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Also returns the rows that are as near as the k-th.",
);
const NEAREST_POINT: Argument = argument(
    "nearest_point",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Also returns the point of the neighbour that is nearest to the row, as a geometry.",
);
const KEEP: Argument = argument(
    "keep",
    Kind::Columns,
    Omitted::Inferred,
    "Columns to return: c from the row, and neighbor_c from its neighbour. Left out: none.",
);
const KEEP_UNMATCHED: Argument = argument(
    "keep_unmatched",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Gives a row without neighbours one result row of NULLs, as a left join does.",
);
