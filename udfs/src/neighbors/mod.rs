//! `pknn(input, k)` and `pknn_join(queries, base, k)`: each row's nearest rows.

mod output;
mod signatures;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;
use pknn_kernels::pivots::Strategy;
use serde::{Deserialize, Serialize};

pub use output::Origin;
pub(crate) use signatures::{JOIN, SELF_JOIN};

use crate::metrics::choose_metric;
use crate::{Arguments, Job, Side, check_dims};

pub const MAX_PIVOTS: usize = 16_384;
/// In the order of [`Strategy::ALL`].
const STRATEGIES: [&str; 5] = ["balanced", "random", "kmeans", "lattice", "sparse"];

/// How a cell tells the others which of their rows it needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Support {
    Row,
    Cell { max_k_distance: Option<f64> },
}

#[derive(Clone, Debug)]
pub struct NeighborsJob {
    pub base: Side,
    /// With none, the base's rows are the queries.
    pub queries: Option<Side>,
    /// With none, every row within `max_distance`.
    pub k: Option<usize>,
    pub max_distance: Option<f64>,
    pub includes_ties: bool,
    pub keeps_unmatched: bool,
    pub metric: Metric,
    pub standardizes: bool,
    pub pivots: Option<usize>,
    pub strategy: Strategy,
    pub support: Support,
    pub seed: u64,
    pub schema: SchemaRef,
    /// For each column of `schema`.
    pub origins: Vec<Origin>,
}

fn plan_self_join(arguments: &Arguments) -> Result<Job> {
    require_limit(arguments)?;
    plan(arguments, None, Side::single(arguments)?)
}

fn plan_join(arguments: &Arguments) -> Result<Job> {
    require_limit(arguments)?;
    let [queries, base] = Side::pair(arguments)?;
    plan(arguments, Some(queries), base)
}

fn require_limit(arguments: &Arguments) -> Result<()> {
    if arguments.optional::<usize>("k").is_none()
        && arguments.optional::<f64>("max_distance").is_none()
    {
        return plan_err!(
            "{}: 'k' is missing. Give it, or max_distance => ... for every row within a distance.",
            arguments.function
        );
    }
    Ok(())
}

fn plan(arguments: &Arguments, queries: Option<Side>, base: Side) -> Result<Job> {
    let (function, sides) = (arguments.function, || queries.iter().chain([&base]));
    let metric = choose_metric(arguments, &sides().map(Side::feature_names).collect::<Vec<_>>())?;
    if let Err(why) = sides().filter_map(Side::dims).try_for_each(|dims| check_dims(metric, dims)) {
        return plan_err!("{function}: {why}.");
    }
    let support = match (
        &*arguments.get::<String>("support")?,
        arguments.optional("max_k_distance"),
    ) {
        ("cell", max_k_distance) => Support::Cell { max_k_distance },
        (_, None) => Support::Row,
        _ => {
            return plan_err!(
                "{function}: max_k_distance tunes support => 'cell'. To drop far neighbours, use max_distance."
            );
        }
    };
    let (schema, origins) = output::columns(arguments, queries.as_ref().unwrap_or(&base), &base)?;
    Ok(Job::Neighbors(Box::new(NeighborsJob {
        base,
        queries,
        k: arguments.optional("k"),
        max_distance: arguments.optional("max_distance"),
        includes_ties: arguments.get("include_ties")?,
        keeps_unmatched: arguments.get("keep_unmatched")?,
        metric,
        standardizes: arguments.get("standardize")?,
        pivots: arguments.optional("pivots"),
        strategy: arguments
            .choice("pivot_strategy", &STRATEGIES, &Strategy::ALL)
            .unwrap_or(Strategy::Balanced),
        support,
        seed: arguments.get("seed")?,
        schema,
        origins,
    })))
}
