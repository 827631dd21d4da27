//! `silhouette(input)`.

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use pknn_kernels::Metric;

use crate::columns::Columns;
use crate::measure::settle;
use crate::per_row::{self, PREFIX};
use crate::rows::INPUT;
use crate::signature::{Omitted, argument};
use crate::space::shared::*;
use crate::{Argument, Arguments, Input, Kind, Side, Signature, Value, groups_of};

pub static SILHOUETTE: Signature = Signature {
    name: "silhouette",
    summary: "Adds how much nearer each row is to its own cluster than to the next, from -1 to 1.",
    positional: 2,
    arguments: &[
        argument("input", Kind::Input, Omitted::Error, "Rows that already have a cluster."),
        argument(
            "cluster",
            Kind::Column,
            Omitted::Choice("cluster_id"),
            "The column that holds it. A row where it is NULL is in none.",
        ),
        argument(
            "sample_size",
            Kind::Integer(2, 100_000_000),
            Omitted::Integer(10_000),
            "A group of up to this many rows gets exact results. In a larger one, each row is compared with a sample of about this size, shared among the clusters.",
        ),
        FEATURES,
        ID,
        argument(
            "metric",
            Kind::Choice(&["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]),
            Omitted::Inferred,
            "How distance is measured. Left out: haversine for degrees, cosine for vectorize's vectors, or else euclidean.",
        ),
        STANDARDIZE,
        MISSING,
        CATEGORICAL,
        Argument {
            description: "Clusters are compared only among the rows that share these columns' values. Left out: those of the call that made the clusters.",
            ..PARTITION_BY
        },
        PREFIX,
        USE_Z,
        Argument { description: "Varies the sample.", ..SEED },
    ],
};

#[derive(Clone, Debug)]
pub struct SilhouetteCall {
    pub side: Side,
    pub metric: Metric,
    pub standardizes: bool,
    /// A column of the input.
    pub cluster: usize,
    pub sample_size: u64,
    pub seed: u64,
    pub schema: SchemaRef,
}

impl SilhouetteCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (mut arguments, input) = (arguments.clone(), arguments.get::<Input>("input")?);
        let columns = Columns::new(&arguments, INPUT, input.plan.schema().fields());
        let cluster = columns.comparable(&arguments.get::<String>("cluster")?, "cluster")?;
        if arguments.given("partition_by").is_none() {
            arguments.set("partition_by", Value::Texts(groups_of(&columns.fields[cluster])));
        }
        let mut side = Side::single(&arguments)?;
        let usual = if side.vocabulary().is_empty() { Metric::Euclidean } else { Metric::Cosine };
        let metric = settle(&arguments, std::slice::from_mut(&mut side), usual)?;
        side.announce(&arguments, INPUT, Some(metric));
        Ok(Self {
            schema: per_row::schema(
                &arguments,
                side.fields(),
                &[("silhouette", DataType::Float64)],
            )?,
            standardizes: arguments.get("standardize")?,
            sample_size: arguments.get("sample_size")?,
            seed: arguments.get("seed")?,
            side,
            metric,
            cluster,
        })
    }
}
