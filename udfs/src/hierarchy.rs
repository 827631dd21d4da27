//! `hdbscan`, `hdbscan_tree`, `spanning_tree` and `optics`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use pknn_kernels::hierarchy::Selecting;
use serde::{Deserialize, Serialize};

use crate::columns::mark_added;
use crate::groups::mark_groups;
use crate::per_row::{self, PREFIX};
use crate::signature::{Omitted, argument};
use crate::space::shared::*;
use crate::{Argument, Arguments, Input, Kind, Side, Signature, Space, rows};

const INPUT: Argument = argument("input", Kind::Input, Omitted::Error, "The rows to cluster.");
const MIN_SAMPLES: Argument = argument(
    "min_samples",
    Kind::Integer(1, MAX_K),
    Omitted::Integer(5),
    "A row's core distance holds this many rows, itself included.",
);
const MIN_CLUSTER_SIZE: Argument = argument(
    "min_cluster_size",
    Kind::Integer(2, i32::MAX as i64),
    Omitted::Integer(5),
    "The fewest rows that make a cluster.",
);
const SAMPLES_AS_SIZE: Argument = Argument {
    omitted: Omitted::Inferred,
    description: "A row's core distance holds this many rows, itself included; more make more noise. Left out: min_cluster_size.",
    ..MIN_SAMPLES
};
const SELECTION: Argument = argument(
    "selection",
    Kind::Choice(&["eom", "leaf"]),
    Omitted::Choice("eom"),
    "Whether the clusters are the most stable ones, by excess of mass, or the smallest.",
);
const EPSILON: Argument = argument(
    "epsilon",
    DISTANCE,
    Omitted::Number(0.0),
    "Clusters that part below this distance stay together.",
);
const MAX_CLUSTER_SIZE: Argument = argument(
    "max_cluster_size",
    Kind::Integer(1, i64::MAX),
    Omitted::Inferred,
    "A larger cluster gives way to those inside it, unless epsilon joins them. Left out: no limit.",
);
const ALLOW_SINGLE_CLUSTER: Argument = argument(
    "allow_single_cluster",
    Kind::Boolean,
    Omitted::Boolean(false),
    "Whether the root of the tree may be the only cluster.",
);
const REFERENCE: Argument = argument(
    "reference",
    Kind::Input,
    Omitted::Inferred,
    "Clusters these rows, and places the input's among them as new data. Left out: clusters the input.",
);

/// A function's own arguments, around those that all have.
macro_rules! arguments {
    ([$($first:expr),*], [$($later:expr),*]) => {
        &[$($first,)* FEATURES, ID, METRIC, STANDARDIZE, MISSING, CATEGORICAL, PARTITION_BY, $($later,)* USE_Z, RECALL, PIVOTS, PIVOT_STRATEGY, SEED]
    };
    (condensed $later:tt) => {
        arguments!([INPUT, MIN_CLUSTER_SIZE, SAMPLES_AS_SIZE, SELECTION, EPSILON, MAX_CLUSTER_SIZE, ALLOW_SINGLE_CLUSTER], $later)
    };
}

pub static HDBSCAN: Signature = Signature {
    name: "hdbscan",
    summary: "Adds each row's cluster of any density, or NULL for noise, and its outlier score.",
    positional: 2,
    arguments: arguments!(condensed [REFERENCE, PREFIX]),
};

pub static HDBSCAN_TREE: Signature = Signature {
    name: "hdbscan_tree",
    summary: "Returns the condensed tree from which hdbscan chooses its clusters.",
    positional: 2,
    arguments: arguments!(condensed []),
};

pub static SPANNING_TREE: Signature = Signature {
    name: "spanning_tree",
    summary: "Returns the edges of the minimum spanning tree.",
    positional: 2,
    arguments: arguments!(
        [
            Argument { description: "The rows to connect.", ..INPUT },
            Argument {
                omitted: Omitted::Integer(1),
                description: "No edge weighs less than the distance that holds this many rows around either end, itself included.",
                ..MIN_SAMPLES
            }
        ],
        []
    ),
};

pub static OPTICS: Signature = Signature {
    name: "optics",
    summary: "Adds each row's position and reachability in the OPTICS order.",
    positional: 2,
    arguments: arguments!(
        [Argument { description: "The rows to order.", ..INPUT }, MIN_SAMPLES],
        [PREFIX]
    ),
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Condensing {
    pub min_cluster_size: u32,
    pub selecting: Selecting,
}

impl Condensing {
    fn new(arguments: &Arguments) -> Result<Self> {
        let (min_cluster_size, max_size) =
            (arguments.get("min_cluster_size")?, arguments.optional("max_cluster_size"));
        if let Some(most) =
            max_size.filter(|&most| most < u64::from(min_cluster_size) && !arguments.is_trial)
        {
            return plan_err!(
                "{}: max_cluster_size cannot be {most}. It must be at least min_cluster_size, {min_cluster_size}.",
                arguments.function
            );
        }
        let selecting = Selecting {
            takes_leaves: arguments.get::<String>("selection")? == "leaf",
            epsilon: arguments.get("epsilon")?,
            max_size: max_size.unwrap_or(u64::MAX),
            allows_root: arguments.get("allow_single_cluster")?,
        };
        Ok(Self { min_cluster_size, selecting })
    }
}

/// What a function makes of the tree.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Clusters(Condensing),
    Nodes(Condensing),
    Edges,
    Order,
}

#[derive(Clone, Debug)]
pub struct HierarchyCall {
    /// With a reference, that is the base.
    pub space: Space,
    pub min_samples: usize,
    pub reading: Reading,
    pub schema: SchemaRef,
}

impl HierarchyCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        use DataType::{Float64, Int64};
        let reference = arguments.optional::<Input>("reference").map(|_| rows::REFERENCE);
        let space = Space::new(arguments, rows::INPUT, reference)?;
        let (side, function) = (space.asking(), arguments.function);
        let min_samples: usize = arguments
            .optional("min_samples")
            .map_or_else(|| arguments.get("min_cluster_size"), Ok)?;
        if min_samples > MAX_K as usize {
            return plan_err!(
                "{function}: min_samples is at most {MAX_K}, so with a larger min_cluster_size it must be given."
            );
        }
        let (reading, schema) = if function == HDBSCAN.name {
            let added = [
                ("cluster_id", Int64),
                ("probability", Float64),
                ("outlier_score", Float64),
                ("core_distance", Float64),
            ];
            (
                Reading::Clusters(Condensing::new(arguments)?),
                per_row::schema(arguments, side.fields(), &added)?,
            )
        } else if function == HDBSCAN_TREE.name {
            (Reading::Nodes(Condensing::new(arguments)?), nodes_schema(arguments, side)?)
        } else if function == OPTICS.name {
            let added =
                [("position", Int64), ("reachability", Float64), ("core_distance", Float64)];
            (Reading::Order, per_row::schema(arguments, side.fields(), &added)?)
        } else {
            side.columns(function, rows::INPUT).check_numbering(arguments, side)?;
            let added = [side.id_field("neighbor_id"), Field::new("distance", Float64, false)]
                .map(mark_added);
            (Reading::Edges, Arc::new(Schema::new([&[side.id_field("id")], &added[..]].concat())))
        };
        Ok(Self { space, min_samples, reading, schema })
    }
}

fn nodes_schema(arguments: &Arguments, input: &Side) -> Result<SchemaRef> {
    use DataType::{Float64, Int64};
    let mut fields = vec![
        Field::new("node_id", Int64, false),
        Field::new("parent_id", Int64, true),
        Field::new("size", Int64, false),
        Field::new("birth_distance", Float64, true),
        Field::new("death_distance", Float64, false),
        Field::new("stability", Float64, false),
        mark_groups(Field::new("cluster_id", Int64, true), arguments),
    ];
    let names = arguments.optional::<Vec<String>>("partition_by").unwrap_or_default();
    for (&at, name) in input.layout.groups.iter().zip(names) {
        if fields.iter().any(|field| *field.name() == name) {
            return plan_err!(
                "{}: the result would have two columns named '{name}'. List it once in partition_by, or rename it in a subquery.",
                arguments.function
            );
        }
        fields.push(Field::clone(&input.fields()[at]).with_name(name));
    }
    Ok(Arc::new(Schema::new(fields)))
}
