//! `lof(input, k)`, `dbscan(input, eps)` and `dedup(input, max_distance)`.

use crate::condition::CONDITION;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::error::Result;

use crate::per_row::{self, PREFIX};
use crate::signature::{Omitted, argument};
use crate::space::shared::*;
use crate::{Arguments, Input, Kind, Signature, Space, rows};

pub static LOF: Signature = Signature {
    name: "lof",
    summary: "Adds each row's local outlier factor.",
    positional: 2,
    arguments: &[
        argument("input", Kind::Input, Omitted::Error, "The rows to score."),
        argument(
            "k",
            Kind::Integer(1, MAX_K),
            Omitted::Integer(20),
            "How many other rows make a neighbourhood.",
        ),
        FEATURES,
        ID,
        METRIC,
        STANDARDIZE,
        MISSING,
        CATEGORICAL,
        PARTITION_BY,
        argument(
            "include_ties",
            Kind::Boolean,
            Omitted::Boolean(true),
            "Whether a neighbourhood also holds the rows that are as near as the k-th.",
        ),
        argument(
            "reference",
            Kind::Input,
            Omitted::Inferred,
            "Scores the input as new data against these rows. Left out: against each other.",
        ),
        PREFIX,
        USE_Z,
        RECALL,
        PIVOTS,
        PIVOT_STRATEGY,
        SUPPORT,
        MAX_K_DISTANCE,
        SEED,
    ],
};

pub static DBSCAN: Signature = Signature {
    name: "dbscan",
    summary: "Adds each row's density cluster, or NULL for noise.",
    positional: 2,
    arguments: &[
        argument("input", Kind::Input, Omitted::Error, "The rows to cluster."),
        argument("eps", DISTANCE, Omitted::Error, "Rows up to this distance apart are neighbours."),
        argument(
            "min_samples",
            Kind::Integer(1, MAX_K),
            Omitted::Integer(5),
            "A core row has this many rows within eps, itself included.",
        ),
        WEIGHT,
        FEATURES,
        ID,
        METRIC,
        STANDARDIZE,
        MISSING,
        CATEGORICAL,
        PARTITION_BY,
        PREFIX,
        USE_Z,
        CONDITION,
        RECALL,
        PIVOTS,
        PIVOT_STRATEGY,
        SEED,
    ],
};

pub static DEDUP: Signature = Signature {
    name: "dedup",
    summary: "Adds the earlier surviving row that each row is a duplicate of, or NULL for a survivor.",
    positional: 2,
    arguments: &[
        argument("input", Kind::Input, Omitted::Error, "The rows to deduplicate."),
        argument(
            "max_distance",
            DISTANCE,
            Omitted::Error,
            "A row up to this distance from an earlier survivor is a duplicate.",
        ),
        argument(
            "prefer",
            Kind::Column,
            Omitted::Inferred,
            "Rows are taken by this column, highest first and NULL last, and then by id. Left out: by id.",
        ),
        FEATURES,
        ID,
        METRIC,
        STANDARDIZE,
        MISSING,
        CATEGORICAL,
        PARTITION_BY,
        PREFIX,
        USE_Z,
        CONDITION,
        RECALL,
        PIVOTS,
        PIVOT_STRATEGY,
        SEED,
    ],
};

#[derive(Clone, Debug)]
pub struct LofCall {
    /// With a reference, that is the base.
    pub space: Space,
    pub k: usize,
    pub includes_ties: bool,
    pub schema: SchemaRef,
}

impl LofCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let reference = arguments.optional::<Input>("reference").map(|_| rows::REFERENCE);
        let space = Space::new(arguments, rows::INPUT, reference)?;
        let added = ["k_distance", "lrd", "lof"].map(|name| (name, DataType::Float64));
        let schema = per_row::schema(arguments, space.asking().fields(), &added)?;
        let (k, includes_ties) = (arguments.get("k")?, arguments.get("include_ties")?);
        Ok(Self { space, k, includes_ties, schema })
    }
}

#[derive(Clone, Debug)]
pub struct DbscanCall {
    pub space: Space,
    pub eps: f64,
    pub min_samples: usize,
    pub schema: SchemaRef,
}

impl DbscanCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let mut space = Space::new(arguments, rows::INPUT, None)?;
        space.condition = space.condition.take().map(|it| it.both_ways(&space.base)).transpose()?;
        let added = [("cluster_id", DataType::Int64), ("is_core", DataType::Boolean)];
        let schema = per_row::schema(arguments, space.base.fields(), &added)?;
        let (eps, min_samples) = (arguments.get("eps")?, arguments.get("min_samples")?);
        Ok(Self { space, eps, min_samples, schema })
    }
}

#[derive(Clone, Debug)]
pub struct DedupCall {
    pub space: Space,
    pub max_distance: f64,
    /// A column of the input.
    pub prefer: Option<usize>,
    pub schema: SchemaRef,
}

impl DedupCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let space = Space::new(arguments, rows::INPUT, None)?;
        let (side, columns) = (&space.base, space.base.columns(arguments.function, rows::INPUT));
        columns.check_numbering(arguments, side)?;
        let prefer = arguments
            .optional::<String>("prefer")
            .map(|name| columns.comparable(&name, "prefer"))
            .transpose()?;
        let added =
            [side.id_field("duplicate_of"), Field::new("distance", DataType::Float64, true)];
        let schema = per_row::schema_with(arguments, side.fields(), added)?;
        Ok(Self { max_distance: arguments.get("max_distance")?, prefer, schema, space })
    }
}
