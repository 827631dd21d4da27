//! The metrics' names, and what each asks of the features.

use pknn_kernels::Metric;

use crate::features::MAX_DIMS;

/// In the order of [`Metric::ALL`].
pub(crate) const METRICS: [&str; 8] = [
    "euclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "haversine",
    "hamming",
    "jaccard",
    "inner_product",
];
/// Those that are never negative, and 0 from a row to itself.
pub(crate) const DISTANCES: &[&str] = METRICS.split_at(7).0;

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
