//! `pknn(input, k)`: each row's k nearest other rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;

use crate::columns::{FEATURES, ID, added_field, look_geographic, select_rows};
use crate::signature::Omitted;
use crate::{Argument, Arguments, Input, Job, Kind, RowLayout, Signature};

pub const MAX_PIVOTS: usize = 16_384;
const MAX_K: i64 = 1_000_000;

pub(crate) static SIGNATURE: Signature = Signature {
    name: "pknn",
    positional: 2,
    arguments: &[
        Argument {
            name: "input",
            kind: Kind::Input,
            omitted: Omitted::Error,
            description: "The rows to join with each other.",
        },
        Argument {
            name: "k",
            kind: Kind::Integer(1, MAX_K),
            omitted: Omitted::Error,
            description: "How many neighbours each row gets.",
        },
        FEATURES,
        ID,
        Argument {
            name: "metric",
            kind: Kind::Choice(&["euclidean"]),
            omitted: Omitted::Inferred,
            description: "How distance is measured. Left out: euclidean.",
        },
        Argument {
            name: "pivots",
            kind: Kind::Integer(1, MAX_PIVOTS as i64),
            omitted: Omitted::Inferred,
            description: "How many cells to make; never changes the result. Left out: chosen from the rows, dimensions, threads and memory.",
        },
        Argument {
            name: "pivot_strategy",
            kind: Kind::Choice(&["balanced"]),
            omitted: Omitted::Choice("balanced"),
            description: "How pivots are chosen from a sample; never changes the result.",
        },
        Argument {
            name: "seed",
            kind: Kind::Integer(i64::MIN, i64::MAX),
            omitted: Omitted::Integer(0),
            description: "Varies the sample that pivots come from; never changes the result.",
        },
    ],
    plan,
};

#[derive(Clone, Debug)]
pub struct NeighborsJob {
    pub input: Input,
    pub layout: RowLayout,
    pub k: usize,
    pub pivots: Option<usize>,
    pub seed: u64,
    pub schema: SchemaRef,
}

impl NeighborsJob {
    pub fn feature_names(&self) -> Vec<&str> {
        let fields = self.input.plan.schema().fields();
        self.layout.features.iter().map(|&at| fields[at].name().as_str()).collect()
    }
}

fn plan(arguments: &Arguments) -> Result<Job> {
    let (input, layout) = select_rows(arguments, arguments.get("input")?)?;
    let id_type =
        layout.id.map_or(DataType::Int64, |at| input.plan.schema().field(at).data_type().clone());
    let schema = Schema::new(vec![
        Field::new("id", id_type.clone(), false),
        added_field("neighbor_id", id_type),
        added_field("rank", DataType::Int64),
        added_field("distance", DataType::Float64),
    ]);
    let job = NeighborsJob {
        input,
        layout,
        k: arguments.get("k")?,
        pivots: arguments.optional("pivots"),
        seed: arguments.get("seed")?,
        schema: Arc::new(schema),
    };
    if arguments.optional::<String>("metric").is_none() && look_geographic(&job.feature_names()) {
        log::warn!(
            target: "pknn",
            "{}: the features look like longitude and latitude, but distances are flat and in degrees. Pass metric => 'euclidean' if that is meant.",
            arguments.function
        );
    }
    Ok(Job::Neighbors(Box::new(job)))
}
