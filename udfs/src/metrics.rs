//! The metrics' names, and what each asks of the features.

use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;

use crate::features::MAX_DIMS;
use crate::geometry::{is_geography, is_in_degrees};
use crate::{Arguments, Side};

/// In the order of [`Metric::ALL`].
pub(crate) const METRICS: [&str; 5] =
    ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"];

pub fn metric_name(metric: Metric) -> &'static str {
    METRICS[metric as usize]
}

/// Says why rows cannot have this many features.
pub fn check_dims(metric: Metric, dims: usize) -> Result<(), String> {
    match dims {
        0 => Err("a vector is empty. Use NULL for a missing one".into()),
        _ if dims > MAX_DIMS => {
            Err(format!("{dims} features are too many. The limit is {MAX_DIMS}"))
        }
        _ if dims != 2 && metric == Metric::Haversine => {
            Err(format!("haversine takes two features, longitude and then latitude, not {dims}"))
        }
        _ => Ok(()),
    }
}

/// The call's metric, checked against each input's features. `remedy` is for longitudes
/// and latitudes without one.
pub(crate) fn choose_metric(
    arguments: &Arguments,
    sides: &[&Side],
    remedy: &str,
) -> Result<Metric> {
    let (function, features) = (arguments.function, sides.iter().map(|side| side.feature_names()));
    let mut pairs = features.filter_map(|names| <[&str; 2]>::try_from(names).ok());
    let geometries = || sides.iter().filter_map(|side| side.geometry());
    let is_on_the_globe = arguments.allows("metric", "haversine") && geometries().any(is_geography);
    let metric = arguments
        .choice("metric", &METRICS, &Metric::ALL)
        .or(is_on_the_globe.then_some(Metric::Haversine));
    if sides[0].layout.features.is_sparse() {
        if let Some(metric) =
            metric.filter(|metric| !matches!(metric, Metric::Euclidean | Metric::Cosine))
        {
            return plan_err!(
                "{function}: sparse vectors take metric => 'euclidean' or 'cosine', not '{}'.",
                metric_name(metric)
            );
        }
        if arguments.get("standardize")? {
            return plan_err!(
                "{function}: standardize would make sparse vectors dense. Leave it out."
            );
        }
    } else if metric == Some(Metric::Haversine) {
        if arguments.get("standardize")? {
            return plan_err!(
                "{function}: haversine needs degrees, so it cannot go with standardize."
            );
        }
        if let Some([first, second]) = pairs.find(|[a, b]| is_latitude(a) || is_longitude(b)) {
            return plan_err!(
                "{function}: haversine takes longitude first, but the features are '{first}' and then '{second}'. Swap them."
            );
        }
    } else if metric.is_none()
        && (geometries().any(is_in_degrees)
            || pairs.any(|pair| {
                pair.into_iter().any(is_longitude) && pair.into_iter().any(is_latitude)
            }))
    {
        log::warn!(
            target: "pknn",
            "{function}: the features look like longitude and latitude, but distances are flat and in degrees. {remedy}"
        );
    }
    Ok(metric.unwrap_or(Metric::Euclidean))
}

const LONGITUDE: &[&str] = &["lon", "lng", "long", "longitude"];
const LATITUDE: &[&str] = &["lat", "latitude"];

pub fn is_longitude(name: &str) -> bool {
    has_word(name, LONGITUDE) && !has_word(name, LATITUDE)
}

pub fn is_latitude(name: &str) -> bool {
    has_word(name, LATITUDE) && !has_word(name, LONGITUDE)
}

/// A word ends at a sign or a digit, or before a capital, as in `pickupLat`.
fn has_word(name: &str, words: &[&str]) -> bool {
    let letters: Vec<char> = name.chars().collect();
    let continues = |a: &char, b: &char| {
        a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
    };
    letters
        .chunk_by(continues)
        .any(|word| words.contains(&&*String::from_iter(word).to_lowercase()))
}
