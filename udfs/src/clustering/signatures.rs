//! The arguments of the clustering functions.

use super::COVARIANCES;
use crate::per_row::{LOG_LIKELIHOOD, PREFIX};
use crate::signature::{Omitted, argument};
use crate::space::shared::{self, CATEGORICAL, FEATURES, MISSING, USE_Z, WEIGHT};
use crate::{Argument, Kind, Signature};

pub(super) const MAX_CLUSTERS: i64 = 65_536;

/// A function and its `_fit`, from the arguments that are their own.
macro_rules! signatures {
    ($labels:ident, $fit:ident, $name:literal, $adds:literal, $returns:literal, $positional:literal, [$($own:expr),*] $(, $added:expr)?) => {
        pub static $labels: Signature = Signature {
            name: $name,
            summary: concat!("Adds each row's ", $adds, "."),
            positional: $positional,
            arguments: signatures!([$($own),*], [MODEL, PREFIX $(, $added)?]),
        };
        pub static $fit: Signature = Signature {
            name: concat!($name, "_fit"),
            summary: concat!("Returns ", $returns, ", as a model."),
            positional: $positional,
            arguments: signatures!([$($own),*], []),
        };
    };
    ([$($own:expr),*], [$($last:expr),*]) => {
        &[
            INPUT, $($own,)* WEIGHT, FEATURES, ID, STANDARDIZE, PARTITION_BY, MAX_ITER, TOL, SEED, RESTARTS,
            INIT, CHECKPOINT, USE_Z, $($last),*
        ]
    };
}

signatures!(
    KMEANS,
    KMEANS_FIT,
    "kmeans",
    "k-means cluster, and its distance to the centre",
    "the k-means centres",
    2,
    [K, METRIC, MISSING, CATEGORICAL]
);
signatures!(
    FUZZY_KMEANS,
    FUZZY_KMEANS_FIT,
    "fuzzy_kmeans",
    "memberships of k clusters",
    "the fuzzy centres",
    2,
    [K, FUZZINESS, METRIC]
);
signatures!(
    DIRICHLET,
    DIRICHLET_FIT,
    "dirichlet",
    "cluster, in a mixture that chooses how many there are",
    "the mixture",
    1,
    [ALPHA, COVARIANCE],
    LOG_LIKELIHOOD
);

const INPUT: Argument = argument("input", Kind::Input, Omitted::Error, "The rows to cluster.");
const K: Argument = argument(
    "k",
    Kind::Integer(1, MAX_CLUSTERS),
    Omitted::Inferred,
    "How many clusters to make. Needed unless there is an init or a model.",
);
const METRIC: Argument = argument(
    "metric",
    Kind::Choice(&["euclidean", "cosine", "haversine"]),
    Omitted::Inferred,
    "How distance is measured. Left out: haversine for degrees, cosine for vectorize's vectors, or else euclidean.",
);
const FUZZINESS: Argument = argument(
    "fuzziness",
    Kind::Above(1.0, 100.0),
    Omitted::Inferred,
    "The higher, the more evenly a row is shared among clusters. Left out: 2 for up to 10 features, 1.1 for up to 200, and 1.02 for more.",
);
const ALPHA: Argument = argument(
    "alpha",
    Kind::Above(0.0, 1e6),
    Omitted::Number(1.0),
    "The concentration: the higher, the more readily small clusters are kept.",
);
const COVARIANCE: Argument = argument(
    "covariance",
    Kind::Choice(&COVARIANCES),
    Omitted::Inferred,
    "The shape of a cluster. Left out: spherical for sparse vectors, full for up to 10 features, and diagonal for more.",
);
pub(crate) const ID: Argument = Argument {
    description: "The column that names a row, and from which its random draws come; NULL numbers the rows. Left out: the column 'id', or else the row's number from 0.",
    ..shared::ID
};
const STANDARDIZE: Argument = Argument {
    description: "Turns each feature into a z-score first, by the mean and deviation of the group's fitted rows.",
    ..shared::STANDARDIZE
};
const PARTITION_BY: Argument = Argument {
    description: "Rows that share these columns' values get a model of their own. Left out: one group.",
    ..shared::PARTITION_BY
};
pub(crate) const MAX_ITER: Argument = argument(
    "max_iter",
    Kind::Integer(1, 1_000_000),
    Omitted::Integer(100),
    "The most iterations that a fit takes.",
);
const TOL: Argument = argument(
    "tol",
    Kind::Number(0.0, f64::MAX),
    Omitted::Number(1e-6),
    "A fit stops when no centre moves by more than this share of the rows' root-mean-square distance to their centres, or for dirichlet, when its bound moves by at most this for each row. 0 runs every iteration.",
);
pub(crate) const SEED: Argument =
    Argument { description: "Varies the random start.", ..shared::SEED };
pub(crate) const RESTARTS: Argument = argument(
    "restarts",
    Kind::Integer(1, 10_000),
    Omitted::Integer(1),
    "How many random starts to fit; the best is kept.",
);
const INIT: Argument = argument(
    "init",
    Kind::Input,
    Omitted::Inferred,
    "A model, or any table with a 'center' column, to start from. Left out: k-means||.",
);
pub(crate) const CHECKPOINT: Argument = argument(
    "checkpoint",
    Kind::Path,
    Omitted::Inferred,
    "A folder where the fit is saved after every pass, and from which the same call resumes. Left out: none.",
);
pub(crate) const MODEL: Argument = argument(
    "model",
    Kind::Input,
    Omitted::Inferred,
    "Labels the rows by this table from the _fit function. Left out: they are fitted first.",
);
