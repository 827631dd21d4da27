//! The columns of a neighbour join's result.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};

use pknn_kernels::Metric;

use crate::columns::mark_added;
use crate::geometry::{crs_of, is_in_degrees, mark_geometry, wkb_like};
use crate::rows::{BASE, QUERIES};
use crate::{Arguments, Features, Side};

/// Where a result column's values come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// One of the row's columns, or else its id.
    Query(Option<usize>),
    Neighbor(Option<usize>),
    Rank,
    Distance,
    NearestPoint,
}

pub(super) fn columns(
    arguments: &Arguments,
    queries: &Side,
    base: &Side,
    metric: Metric,
) -> Result<(SchemaRef, Vec<Origin>)> {
    let (function, keeps_unmatched) =
        (arguments.function, arguments.get::<bool>("keep_unmatched")?);
    let added = |field: Field| {
        let is_nullable = field.is_nullable() || keeps_unmatched;
        mark_added(field.with_nullable(is_nullable))
    };
    // Named as the call spells it, so that one query suits files whose headers differ in case.
    let of_query = |(at, name): (usize, &String)| {
        (Field::clone(&queries.fields()[at]).with_name(name), Origin::Query(Some(at)))
    };
    let mut columns = vec![
        (queries.id_field("id"), Origin::Query(None)),
        (added(base.id_field("neighbor_id")), Origin::Neighbor(None)),
        (added(Field::new("rank", DataType::Int64, false)), Origin::Rank),
        (added(Field::new("distance", DataType::Float64, false)), Origin::Distance),
    ];
    if arguments.optional("nearest_point") == Some(true) {
        columns.push((
            added(nearest_point(arguments, [base, queries], metric)?),
            Origin::NearestPoint,
        ));
    }
    let groups = arguments.optional::<Vec<String>>("partition_by").unwrap_or_default();
    columns.extend(queries.layout.groups.iter().copied().zip(&groups).map(of_query));
    for name in arguments.optional::<Vec<String>>("keep").unwrap_or_default() {
        let (asked, held) = (queries.columns(function, QUERIES), base.columns(function, BASE));
        let (in_queries, in_base) = (asked.lookup(&name)?, held.lookup(&name)?);
        if in_queries.is_none() && in_base.is_none() {
            let mut lists = [asked, held].map(|side| side.list(&side.positions(|_| true))).to_vec();
            lists.dedup();
            return plan_err!(
                "{function}: there is no column '{name}' to keep. The columns are {}.",
                lists.join(" and ")
            );
        }
        let in_queries = in_queries.filter(|at| !queries.layout.groups.contains(at));
        columns.extend(in_queries.zip(Some(&name)).map(of_query));
        if let Some(at) = in_base {
            let field = Field::clone(&base.fields()[at]).with_name(format!("neighbor_{name}"));
            columns.push((added(field), Origin::Neighbor(Some(at))));
        }
    }

    let mut names = HashSet::new();
    if let Some((field, _)) = columns.iter().find(|(field, _)| !names.insert(field.name())) {
        return plan_err!(
            "{function}: the result would have two columns named '{}'. List a column once in keep and partition_by, or rename it in a subquery.",
            field.name()
        );
    }
    let (fields, origins): (Vec<_>, _) = columns.into_iter().unzip();
    Ok((Arc::new(Schema::new(fields)), origins))
}

fn nearest_point(arguments: &Arguments, sides: [&Side; 2], metric: Metric) -> Result<Field> {
    const NAME: &str = "nearest_point";
    let is_flat = |side: &&Side| {
        side.dims().map_or(side.layout.takes_shapes, |dims| dims == 2)
            && !matches!(side.layout.features, Features::Bits(_))
    };
    if !matches!(metric, Metric::Euclidean | Metric::Haversine)
        || arguments.get("standardize")?
        || !sides.iter().all(is_flat)
    {
        return plan_err!(
            "{}: nearest_point needs geometries or two features, the metric 'euclidean' or 'haversine', and no standardize.",
            arguments.function
        );
    }
    let geometries = || sides.iter().flat_map(|side| side.geometries());
    let like = match metric {
        Metric::Haversine => geometries().find(|it| is_in_degrees(it)),
        _ => geometries().find(|it| crs_of(it).is_some()),
    };
    let details = if metric == Metric::Haversine { r#"{"crs":"OGC:CRS84"}"# } else { "{}" };
    Ok(like.map_or_else(
        || mark_geometry(Field::new(NAME, DataType::Binary, true), "wkb", details.into()),
        |it| wkb_like(NAME, it),
    ))
}
