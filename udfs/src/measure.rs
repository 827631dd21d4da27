//! Settles how a call measures its inputs: its metric, and what their coordinates are.

use datafusion::common::{Result, plan_err};
use log::Level;
use pknn_kernels::Metric;

use crate::columns::value_type;
use crate::features::Height;
use crate::geometry::{Crs, REPROJECT, is_in_degrees, is_marked, may_have_z};
use crate::metrics::{METRICS, check_dims, metric_name};
use crate::names::{self, is_in_radians, longitudes_and_latitudes};
use crate::rows::Axes;
use crate::{Arguments, Features, Side, sql_list};

/// What an input's features say of themselves.
#[derive(Clone, Copy, PartialEq)]
enum Units {
    Unknown,
    Degrees,
    /// A longitude and its latitude, at these places among further features.
    PartlyDegrees([usize; 2]),
    Radians,
    WebMercator,
    Projected,
}

fn units(side: &Side, crs: Option<&Crs>) -> Units {
    if side.geometries().any(is_in_degrees) {
        return Units::Degrees;
    }
    let names = side.feature_names();
    match (crs, longitudes_and_latitudes(&names).first()) {
        (Some(crs), _) if crs.is_web_mercator() => Units::WebMercator,
        (Some(_), _) => Units::Projected,
        (None, None) => Units::Unknown,
        (None, Some(&pair)) if names.len() > 2 => Units::PartlyDegrees(pair),
        (None, Some(_)) if is_in_radians(names[0]) => Units::Radians,
        (None, Some(_)) => Units::Degrees,
    }
}

/// None if the features do not say.
fn is_latitude_first(side: &Side) -> Option<bool> {
    match side.layout.features {
        Features::Point(..) => Some(false),
        _ => names::is_latitude_first(&side.feature_names()),
    }
}

/// Returns the metric, and tells each of the `sides`, the queries first, how to read its features.
/// `usual` is the metric of features that say nothing of their units.
pub(crate) fn settle(arguments: &Arguments, sides: &mut [Side], usual: Metric) -> Result<Metric> {
    let function = arguments.function;
    let systems = sides.iter().map(Side::crs).collect::<Result<Vec<_>>>()?;
    if let [Some(first), Some(second)] = &systems[..]
        && !first.is_same_as(second)
    {
        let [a, b] = [0, 1].map(|at| &sides[at].layout.table);
        return plan_err!("{function}: {a} is in {first}, but {b} is in {second}. {REPROJECT}");
    }
    let units: Vec<_> =
        sides.iter().zip(&systems).map(|(it, crs)| units(it, crs.as_ref())).collect();
    let given = arguments.choice("metric", &METRICS, &Metric::ALL);
    let metric = match given {
        Some(metric) => metric,
        None => infer(arguments, sides, &units)?.unwrap_or(usual),
    };
    check_metric(arguments, &sides[0], metric)?;
    let first_order = sides.iter().find_map(is_latitude_first).unwrap_or(false);
    if metric != Metric::Haversine {
        align_axes(sides);
    }
    for ((side, &units), crs) in sides.iter_mut().zip(&units).zip(&systems) {
        if let (Metric::Haversine, Units::Projected, Some(crs)) = (metric, units, crs) {
            return plan_err!(
                "{function}: haversine needs degrees, but {} is in {crs}. Leave metric out for its own units.",
                side.layout.table
            );
        }
        side.layout.infers_metric = given.is_none();
        side.layout.axes = match units {
            _ if metric != Metric::Haversine => Axes::AsGiven,
            Units::WebMercator => Axes::WebMercator,
            _ if is_latitude_first(side).unwrap_or(first_order) => Axes::LatitudeFirst,
            _ => Axes::AsGiven,
        };
        settle_height(arguments, side, metric == Metric::Haversine || units == Units::Degrees)?;
    }
    if arguments.given("use_z").is_some()
        && sides.iter().all(|it| it.geometries().count() == 0 && !it.layout.takes_shapes)
    {
        return plan_err!("{function}: use_z is for points. Name the columns to use in features.");
    }
    check_sizes(function, sides, metric)?;
    Ok(metric)
}

/// None for features that leave the metric open.
fn infer(arguments: &Arguments, sides: &[Side], units: &[Units]) -> Result<Option<Metric>> {
    let function = arguments.function;
    if !arguments.allows("metric", "haversine") {
        if units.contains(&Units::Degrees) {
            arguments.log(Level::Warn, "the features look like longitude and latitude, but distances are flat and in degrees. Project them first, unless that is meant.");
        }
        return Ok(None);
    }
    if let [first, second] = *units
        && (first == Units::Degrees) != (second == Units::Degrees)
    {
        let at = usize::from(second == Units::Degrees);
        let [degrees, other] = [at, 1 - at].map(|at| &sides[at].layout.table);
        return plan_err!(
            "{function}: {degrees} is in degrees, but {other} may not be.\nPass metric => 'haversine' for metres if both are places on the globe, or metric => 'euclidean' to compare their numbers as they are."
        );
    }
    if arguments.get("standardize")? {
        return Ok(None);
    }
    for (side, &units) in sides.iter().zip(units) {
        let (names, table) = (side.feature_names(), &side.layout.table);
        match units {
            Units::PartlyDegrees(pair) => {
                let pair = sql_list(pair.map(|at| names[at]));
                return plan_err!(
                    "{function}: {pair} are degrees, among other features.\nPass features => {pair} for metres, standardize => true to weigh all the features alike, or metric => 'euclidean' to add up their numbers as they are."
                );
            }
            Units::Radians => {
                return plan_err!(
                    "{function}: {} seem to be radians.\nConvert them with degrees() in a subquery for metres, or pass metric => 'euclidean' to measure them flat.",
                    sql_list(names)
                );
            }
            Units::WebMercator => {
                return plan_err!(
                    "{function}: {table} is in Web Mercator (EPSG:3857), whose units stretch towards the poles.\nPass metric => 'haversine' for true metres, or metric => 'euclidean' for map units."
                );
            }
            Units::Unknown | Units::Degrees | Units::Projected => {}
        }
    }
    if units[0] != Units::Degrees {
        return Ok(None);
    }
    for name in ["eps", "max_distance"] {
        if let Some(length) = arguments.optional::<f64>(name).filter(|&length| length != 0.0) {
            return plan_err!(
                "{function}: the features are degrees, so {name} => {length} could be in either of two units.\nPass metric => 'haversine' if it is in metres, or metric => 'euclidean' if it is in degrees."
            );
        }
    }
    if arguments.condition_names("distance") {
        return plan_err!(
            "{function}: the features are degrees, so the condition's distance could be in either of two units.\nPass metric => 'haversine' if it is in metres, or metric => 'euclidean' if it is in degrees."
        );
    }
    Ok(Some(Metric::Haversine))
}

fn check_metric(arguments: &Arguments, side: &Side, metric: Metric) -> Result<()> {
    let (function, standardizes) = (arguments.function, arguments.get::<bool>("standardize")?);
    if side.layout.fills_or_encodes() {
        let name = if side.layout.fills { "missing" } else { "categorical" };
        if !matches!(metric, Metric::Euclidean | Metric::Manhattan) {
            return plan_err!(
                "{function}: {name} goes only with the metrics 'euclidean' and 'manhattan', and this call's is '{}'.",
                metric_name(metric)
            );
        }
        if side.layout.features.is_sparse() {
            return plan_err!("{function}: {name} cannot go with sparse vectors.");
        }
    }
    match (side.layout.features.is_sparse(), metric) {
        (true, Metric::Manhattan | Metric::Chebyshev | Metric::Haversine) => plan_err!(
            "{function}: sparse vectors take metric => 'euclidean' or 'cosine'{}, not '{}'.",
            if arguments.allows("metric", "jaccard") { ", or as sets 'jaccard'" } else { "" },
            metric_name(metric)
        ),
        (true, _) if standardizes => {
            plan_err!("{function}: standardize would make sparse vectors dense. Leave it out.")
        }
        (false, Metric::Hamming | Metric::Jaccard) if standardizes => {
            plan_err!(
                "{function}: {} counts bits, so it cannot go with standardize.",
                metric_name(metric)
            )
        }
        (false, Metric::Haversine) if standardizes => {
            plan_err!("{function}: haversine needs degrees, so it cannot go with standardize.")
        }
        _ => Ok(()),
    }
}

/// On a plane too, a longitude is compared with a longitude.
fn align_axes(sides: &mut [Side]) {
    if let [first, second] = sides
        && is_latitude_first(first).zip(is_latitude_first(second)).is_some_and(|(a, b)| a != b)
        && let (Features::Scalars(columns), _) | (_, Features::Scalars(columns)) =
            (&mut second.layout.features, &mut first.layout.features)
    {
        columns.reverse();
    }
}

fn settle_height(arguments: &Arguments, side: &mut Side, is_on_the_globe: bool) -> Result<()> {
    let Features::Point(at, _) = side.layout.features else { return Ok(()) };
    let (function, field) = (arguments.function, &side.fields()[at]);
    let is_plain_struct = !is_marked(field) && !value_type(field).is_binary();
    let height = match arguments.optional("use_z") {
        Some(true) if is_on_the_globe => {
            return plan_err!(
                "{function}: on the globe z is a height, and never counts. Leave use_z out."
            );
        }
        Some(true) if !may_have_z(field) => {
            return plan_err!(
                "{function}: the points in '{}' have no z. Leave use_z out.",
                field.name()
            );
        }
        Some(true) => Height::Counts,
        None if is_on_the_globe || !may_have_z(field) => Height::Ignored,
        None if is_plain_struct => Height::Counts,
        None => Height::Level,
        Some(false) => Height::Ignored,
    };
    side.layout.features = Features::Point(at, height);
    Ok(())
}

fn check_sizes(function: &str, sides: &[Side], metric: Metric) -> Result<()> {
    if let [first, second] = sides
        && let Some((asked, held)) = first.dims().zip(second.dims()).filter(|(a, b)| a != b)
    {
        let (first, second) = (&first.layout.table, &second.layout.table);
        return plan_err!("{function}: {first} has {asked} dimensions, but {second} has {held}.");
    }
    let mut measured = sides
        .iter()
        .filter_map(|it| it.dims().filter(|&dims| dims > 0 || it.layout.categorical.is_empty()));
    let checked = measured.try_for_each(|dims| check_dims(metric, dims));
    checked.or_else(|why| plan_err!("{function}: {why}."))
}
