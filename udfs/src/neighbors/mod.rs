//! `pknn`, `pknn_join` and their approximate forms: each row's nearest rows.

mod hashing;
mod output;
pub(crate) mod signatures;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};

use pknn_kernels::Metric;

use crate::rows::{BASE, INPUT, QUERIES};
use crate::{Arguments, Condition, Space};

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
    /// The base's columns that have become groups, in which NULL is to match nothing.
    pub required: Vec<usize>,
    /// If it stands for a join in plain SQL.
    pub rewriting: Option<Rewriting>,
    pub schema: SchemaRef,
    /// For each column of `schema`.
    pub origins: Vec<Origin>,
}

/// What a join in plain SQL needs beyond a call's arguments.
#[derive(Clone, Debug)]
pub struct Rewriting {
    /// Rows up to so much beyond the k-th count as its ties.
    pub slack: f64,
    /// If pairs without a distance make short lists up to k, as NULLs sort last: the condition on those.
    pub filling: Option<Condition>,
}

impl NeighborsCall {
    /// All of its condition, before any part became a limit or a group.
    pub fn whole_condition(&self, arguments: &Arguments) -> Result<Option<Condition>> {
        Condition::of(arguments, [self.space.asking(), &self.space.base])
    }

    pub fn new(arguments: &Arguments) -> Result<Self> {
        require_limit(arguments)?;
        let (first, second) =
            if arguments.takes("base") { (QUERIES, Some(BASE)) } else { (INPUT, None) };
        let mut space = Space::new(arguments, first, second)?;
        let mut max_distance = max_distance(arguments, &space)?;
        for (side, naming) in
            [(space.asking(), first)].into_iter().chain(second.map(|it| (&space.base, it)))
        {
            side.columns(arguments.function, naming).check_numbering(arguments, side)?;
        }
        let (schema, origins) =
            output::columns(arguments, space.asking(), &space.base, space.metric)?;
        let (hashing, keeps_unmatched) =
            (Hashing::of(arguments, &space)?, arguments.get("keep_unmatched")?);
        space.condition = space.condition.and_then(|it| it.without_limits(&mut max_distance));
        let required = equalities_as_groups(&mut space, keeps_unmatched);
        Ok(Self {
            hashing,
            required,
            rewriting: None,
            space,
            k: arguments.optional("k"),
            max_distance,
            includes_ties: arguments.get("include_ties")?,
            keeps_unmatched,
            schema,
            origins,
        })
    }
}

pub(crate) fn max_distance(arguments: &Arguments, space: &Space) -> Result<Option<f64>> {
    match arguments.optional::<f64>("max_distance") {
        Some(negative) if negative < 0.0 && space.metric != Metric::InnerProduct => plan_err!(
            "{}: max_distance cannot be {negative}. It must be at least 0, except with metric => 'inner_product'.",
            arguments.function
        ),
        given => Ok(given),
    }
}

/// Returns the [`NeighborsCall::required`] columns.
pub(crate) fn equalities_as_groups(space: &mut Space, keeps_unmatched: bool) -> Vec<usize> {
    // Each group would be standardized or filled by itself.
    let Some(condition) =
        space.condition.take_if(|_| !space.standardizes && !space.base.layout.fills)
    else {
        return Vec::new();
    };
    let (is_self_join, mut required) = (space.queries.is_none(), Vec::new());
    let keeps_nulls = is_self_join && keeps_unmatched;
    let (rest, equalities) = condition.without_equalities(is_self_join, keeps_nulls);
    for ([own, theirs], data_type) in equalities {
        for (side, at) in
            space.queries.as_mut().zip(Some(own)).into_iter().chain([(&mut space.base, theirs)])
        {
            side.layout.groups.push(at);
            side.group_types.push(data_type.clone());
        }
        required.extend((!keeps_nulls).then_some(theirs));
    }
    space.condition = rest;
    required
}

pub(crate) fn require_limit(arguments: &Arguments) -> Result<()> {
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
