//! `random_points(rows, dims)`: skewed clusters to try the other functions on.

use std::iter::once;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use crate::features::MAX_DIMS;
use crate::signature::Omitted;
use crate::{Argument, Arguments, Kind, Signature};

const MAX_ROWS: i64 = 1_000_000_000_000;
const MAX_CLUSTERS: i64 = 1_000_000;

pub static SIGNATURE: Signature = Signature {
    name: "random_points",
    summary: "Makes rows in Gaussian clusters of Zipf sizes.",
    positional: 2,
    arguments: &[
        Argument {
            name: "rows",
            kind: Kind::Integer(0, MAX_ROWS),
            omitted: Omitted::Error,
            description: "How many rows to make, with ids from 0.",
        },
        Argument {
            name: "dims",
            kind: Kind::Integer(1, MAX_DIMS as i64),
            omitted: Omitted::Error,
            description: "How many coordinates a row has: x0, x1 and so on.",
        },
        Argument {
            name: "clusters",
            kind: Kind::Integer(0, MAX_CLUSTERS),
            omitted: Omitted::Integer(100),
            description: "How many Gaussian clusters, the i-th with a share of 1/i; 0 makes uniform rows.",
        },
        Argument {
            name: "noise",
            kind: Kind::Number(0.0, 1.0),
            omitted: Omitted::Number(0.0001),
            description: "The share of rows that are uniform instead of in a cluster.",
        },
        Argument {
            name: "seed",
            kind: Kind::Integer(i64::MIN, i64::MAX),
            omitted: Omitted::Integer(0),
            description: "The same seed gives the same rows on any machine.",
        },
    ],
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RandomPointsCall {
    pub rows: u64,
    pub dims: usize,
    pub clusters: usize,
    pub noise: f64,
    pub seed: u64,
}

impl RandomPointsCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        Ok(Self {
            rows: arguments.get("rows")?,
            dims: arguments.get("dims")?,
            clusters: arguments.get("clusters")?,
            noise: arguments.get("noise")?,
            seed: arguments.get("seed")?,
        })
    }

    pub fn schema(&self) -> SchemaRef {
        let axes =
            (0..self.dims).map(|axis| Field::new(format!("x{axis}"), DataType::Float64, false));
        Arc::new(Schema::new(
            once(Field::new("id", DataType::Int64, false)).chain(axes).collect::<Vec<_>>(),
        ))
    }
}
