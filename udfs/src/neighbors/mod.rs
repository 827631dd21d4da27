//! `pknn`, `pknn_join` and their approximate forms: each row's nearest rows.

mod hashing;
mod output;
mod signatures;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};

pub use hashing::{Hashing, Routing, method_name};
pub use output::Origin;
pub(crate) use signatures::{HASHED_JOIN, HASHED_SELF_JOIN, JOIN, SELF_JOIN};

use crate::rows::{BASE, QUERIES};
use crate::{Arguments, Job, Side, Space};

#[derive(Clone, Debug)]
pub struct NeighborsJob {
    pub space: Space,
    /// With none, every row within `max_distance`.
    pub k: Option<usize>,
    pub max_distance: Option<f64>,
    pub includes_ties: bool,
    pub keeps_unmatched: bool,
    /// If the result may be approximate.
    pub hashing: Option<Hashing>,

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
    let [queries, base] = Side::pair(arguments, QUERIES, BASE)?;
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
    let space = Space::new(arguments, queries, base)?;
    let (schema, origins) = output::columns(arguments, space.asking(), &space.base)?;
    Ok(Job::Neighbors(Box::new(NeighborsJob {
        hashing: Hashing::of(arguments, &space)?,
        space,
        k: arguments.optional("k"),
        max_distance: arguments.optional("max_distance"),
        includes_ties: arguments.get("include_ties")?,
        keeps_unmatched: arguments.get("keep_unmatched")?,
        schema,
        origins,
    })))
}
