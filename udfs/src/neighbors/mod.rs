//! `pknn`, `pknn_join` and their approximate forms: each row's nearest rows.

mod hashing;
mod output;
mod signatures;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};

use pknn_kernels::Metric;

use crate::rows::{BASE, INPUT, QUERIES};
use crate::{Arguments, Space};

pub use hashing::{Hashing, Routing, method_name};
pub use output::Origin;
pub use signatures::{HASHED_JOIN, HASHED_SELF_JOIN, JOIN, SELF_JOIN};

#[derive(Clone, Debug)]
pub struct NeighborsCall {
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

impl NeighborsCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        require_limit(arguments)?;
        let (first, second) =
            if arguments.takes("base") { (QUERIES, Some(BASE)) } else { (INPUT, None) };
        let space = Space::new(arguments, first, second)?;
        let max_distance = arguments.optional::<f64>("max_distance");
        if let Some(negative) =
            max_distance.filter(|&it| it < 0.0 && space.metric != Metric::InnerProduct)
        {
            return plan_err!(
                "{}: max_distance cannot be {negative}. It must be at least 0, except with metric => 'inner_product'.",
                arguments.function
            );
        }
        for (side, naming) in
            [(space.asking(), first)].into_iter().chain(second.map(|it| (&space.base, it)))
        {
            side.columns(arguments.function, naming).check_numbering(arguments, side)?;
        }
        let (schema, origins) = output::columns(arguments, space.asking(), &space.base)?;
        Ok(Self {
            hashing: Hashing::of(arguments, &space)?,
            space,
            k: arguments.optional("k"),
            max_distance,
            includes_ties: arguments.get("include_ties")?,
            keeps_unmatched: arguments.get("keep_unmatched")?,
            schema,
            origins,
        })
    }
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
