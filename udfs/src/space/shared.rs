//! Arguments that several functions take, as the exact join describes them.

use super::{MAX_PIVOTS, STRATEGIES};
use crate::metrics::DISTANCES;
use crate::signature::{Omitted, argument};
use crate::{Argument, Kind};

pub(crate) const MAX_K: i64 = 1_000_000;
pub(crate) const DISTANCE: Kind = Kind::Number(0.0, f64::MAX);

pub(crate) const FEATURES: Argument = argument(
    "features",
    Kind::Columns,
    Omitted::Inferred,
    "The numeric columns, or the one dense or sparse vector column, that place a row. Left out: the table's vector column, or else every numeric column but the keys and the groups.",
);
pub(crate) const USE_Z: Argument = argument(
    "use_z",
    Kind::Boolean,
    Omitted::Inferred,
    "Whether the z of a point on a plane is a third feature. Left out: it is in a plain struct; in a geometry it must not vary.",
);
pub(crate) const ID: Argument = argument(
    "id",
    Kind::Column,
    Omitted::Inferred,
    "The column that names a row and settles ties; NULL numbers the rows. Left out: the column 'id', or else the row's number from 0.",
);
pub(crate) const METRIC: Argument = argument(
    "metric",
    Kind::Choice(DISTANCES),
    Omitted::Inferred,
    "How distance is measured; haversine gives metres from longitude and latitude, and hamming and jaccard compare bits. Left out: haversine for degrees, or else euclidean.",
);
pub(crate) const STANDARDIZE: Argument = argument(
    "standardize",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Turns each feature into a z-score first, by the mean and deviation of the group's possible neighbours.",
);
pub(crate) const MISSING: Argument = argument(
    "missing",
    Kind::Choice(&["mean"]),
    Omitted::Inferred,
    "Fills a NULL or NaN feature with its mean in the group's base, reference or fit. Left out: such a row is unusable.",
);
pub(crate) const CATEGORICAL: Argument = argument(
    "categorical",
    Kind::Columns,
    Omitted::Inferred,
    "Each of these columns in which two rows differ adds 1 to their squared euclidean, or their manhattan, distance. Left out: none.",
);
pub(crate) const WEIGHT: Argument = argument(
    "weight",
    Kind::Column,
    Omitted::Inferred,
    "The column that says how many rows each counts for. Left out: one.",
);
pub(crate) const PARTITION_BY: Argument = argument(
    "partition_by",
    Kind::Columns,
    Omitted::Inferred,
    "A row's neighbours come only from the rows that share these columns' values. Left out: one group.",
);
pub(crate) const RECALL: Argument = argument(
    "recall",
    Kind::Above(0.0, 1.0),
    Omitted::Number(1.0),
    "The share of the exact neighbours to find. Below 1, wide rows are searched approximately where that is faster.",
);
pub(crate) const PIVOTS: Argument = argument(
    "pivots",
    Kind::Integer(1, MAX_PIVOTS as i64),
    Omitted::Inferred,
    "How many cells to make; never changes the result. Left out: chosen from the rows, dimensions, threads and memory.",
);
pub(crate) const PIVOT_STRATEGY: Argument = argument(
    "pivot_strategy",
    Kind::Choice(&STRATEGIES),
    Omitted::Choice("balanced"),
    "How pivots are chosen from a sample; never changes the result.",
);
pub(crate) const SUPPORT: Argument = argument(
    "support",
    Kind::Choice(&["row", "cell"]),
    Omitted::Choice("row"),
    "Whether other cells get one bound for each row or one for each cell; never changes the result.",
);
pub(crate) const MAX_K_DISTANCE: Argument = argument(
    "max_k_distance",
    DISTANCE,
    Omitted::Inferred,
    "With support => 'cell', a row whose k-th neighbour in its cell is farther gets a bound of its own; never changes the result. Left out: twice the cell's median.",
);
pub(crate) const SEED: Argument = argument(
    "seed",
    Kind::Integer(i64::MIN, i64::MAX),
    Omitted::Integer(0),
    "Varies the samples; changes the result only with a recall below 1.",
);
