//! The arguments of `pknn` and `pknn_join`.

use super::{MAX_PIVOTS, STRATEGIES, plan_join, plan_self_join};
use crate::metrics::METRICS;
use crate::signature::Omitted;
use crate::{Argument, Kind, Signature};

const MAX_K: i64 = 1_000_000;

const fn argument(
    name: &'static str,
    kind: Kind,
    omitted: Omitted,
    description: &'static str,
) -> Argument {
    Argument { name, kind, omitted, description }
}

/// A function's own arguments, around those that both have.
macro_rules! arguments {
    ([$($inputs:expr),*], [$($own:expr),*]) => {
        &[
            $($inputs,)* K, FEATURES, ID, $($own,)* METRIC, STANDARDIZE, PARTITION_BY, MAX_DISTANCE,
            INCLUDE_TIES, KEEP, KEEP_UNMATCHED, PIVOTS, PIVOT_STRATEGY, SUPPORT, MAX_K_DISTANCE, SEED,
        ]
    };
}

pub(crate) static SELF_JOIN: Signature = Signature {
    name: "pknn",
    positional: 2,
    arguments: arguments!([INPUT], []),
    plan: plan_self_join,
};

pub(crate) static JOIN: Signature = Signature {
    name: "pknn_join",
    positional: 3,
    arguments: arguments!([QUERIES, BASE], [BASE_FEATURES, BASE_ID]),
    plan: plan_join,
};

const DISTANCE: Kind = Kind::Number(0.0, f64::MAX);

const INPUT: Argument =
    argument("input", Kind::Input, Omitted::Error, "The rows to join with each other.");
const QUERIES: Argument =
    argument("queries", Kind::Input, Omitted::Error, "The rows that get neighbours.");
const BASE: Argument =
    argument("base", Kind::Input, Omitted::Error, "The rows that can be neighbours.");
const K: Argument = argument(
    "k",
    Kind::Integer(1, MAX_K),
    Omitted::Inferred,
    "How many neighbours each row gets. Left out: all within max_distance.",
);
const FEATURES: Argument = argument(
    "features",
    Kind::Columns,
    Omitted::Inferred,
    "The numeric columns, or the one vector column, that place a row. Left out: the table's vector column, or else every numeric column but the id and the groups.",
);
const ID: Argument = argument(
    "id",
    Kind::Column,
    Omitted::Inferred,
    "The column that names a row and settles ties. Left out: the column 'id', or else the row's number from 0.",
);
const BASE_FEATURES: Argument = argument(
    "base_features",
    Kind::Columns,
    Omitted::Inferred,
    "The base's features. Left out: named as the queries' are.",
);
const BASE_ID: Argument = argument(
    "base_id",
    Kind::Column,
    Omitted::Inferred,
    "The base's id. Left out: named as the queries' is.",
);
const METRIC: Argument = argument(
    "metric",
    Kind::Choice(&METRICS),
    Omitted::Inferred,
    "How distance is measured; haversine gives metres from longitude and latitude. Left out: euclidean.",
);
const STANDARDIZE: Argument = argument(
    "standardize",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Turns each feature into a z-score first, by the mean and deviation of the group's possible neighbours.",
);
const PARTITION_BY: Argument = argument(
    "partition_by",
    Kind::Columns,
    Omitted::Inferred,
    "A row's neighbours come only from the rows that share these columns' values. Left out: one group.",
);
const MAX_DISTANCE: Argument = argument(
    "max_distance",
    DISTANCE,
    Omitted::Inferred,
    "Drops the neighbours beyond this distance. Left out: no limit.",
);
const INCLUDE_TIES: Argument = argument(
    "include_ties",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Also returns the rows that are as near as the k-th.",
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
const PIVOTS: Argument = argument(
    "pivots",
    Kind::Integer(1, MAX_PIVOTS as i64),
    Omitted::Inferred,
    "How many cells to make; never changes the result. Left out: chosen from the rows, dimensions, threads and memory.",
);
const PIVOT_STRATEGY: Argument = argument(
    "pivot_strategy",
    Kind::Choice(&STRATEGIES),
    Omitted::Choice("balanced"),
    "How pivots are chosen from a sample; never changes the result.",
);
const SUPPORT: Argument = argument(
    "support",
    Kind::Choice(&["row", "cell"]),
    Omitted::Choice("row"),
    "Whether other cells get one bound for each row or one for each cell; never changes the result.",
);
const MAX_K_DISTANCE: Argument = argument(
    "max_k_distance",
    DISTANCE,
    Omitted::Inferred,
    "With support => 'cell', a row whose k-th neighbour in its cell is farther gets a bound of its own; never changes the result. Left out: twice the cell's median.",
);
const SEED: Argument = argument(
    "seed",
    Kind::Integer(i64::MIN, i64::MAX),
    Omitted::Integer(0),
    "Varies the sample that pivots come from; never changes the result.",
);
