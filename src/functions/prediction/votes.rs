//! Turns the targets of each query's neighbours into one value.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, UInt32Array, make_comparator};
use arrow::compute::take;
use arrow::datatypes::Float64Type;
use datafusion::error::Result;

use crate::common::numbers;
use crate::rows::comparable;
use crate::search::Found;

/// The weights of one list, whose greatest is 1 so that none overflows.
fn weigh(distances: &[f64], power: Option<f64>, weights: &mut Vec<f64>) {
    weights.clear();
    weights.extend(distances.iter().map(|&distance| match power {
        Some(1.0) if distance > distances[0] => distances[0] / distance,
        Some(power) if distance > distances[0] => {
            pknn_kernels::power(distances[0] / distance, power)
        }
        _ => 1.0,
    }));
}

pub(super) fn means(
    found: &Found,
    targets: &ArrayRef,
    power: Option<f64>,
) -> Result<Vec<ArrayRef>> {
    let (values, mut weights) = (numbers::<Float64Type>(targets, f64::NAN)?, Vec::new());
    let means = found.lists().map(|list| {
        weigh(&found.pairs.distances[list.clone()], power, &mut weights);
        let terms = weights.iter().zip(&values[list.clone()]).filter(|it| *it.0 > 0.0);
        let sum: f64 = terms.map(|(weight, value)| weight * value).sum();
        (!list.is_empty()).then(|| sum / weights.iter().sum::<f64>())
    });
    Ok(vec![Arc::new(Float64Array::from_iter(means))])
}

/// The winning class and its share. Of tied classes, that with the nearest member wins.
pub(super) fn votes(
    found: &Found,
    targets: &ArrayRef,
    power: Option<f64>,
) -> Result<Vec<ArrayRef>> {
    let classes = comparable(targets)?;
    let (compare, mut weights, mut members) =
        (make_comparator(&classes, &classes, Default::default())?, Vec::new(), Vec::new());
    let winners = found.lists().map(|list| {
        weigh(&found.pairs.distances[list.clone()], power, &mut weights);
        members.clear();
        members.extend(list.clone());
        members.sort_by(|&a, &b| compare(a, b));
        let classes = members.chunk_by(|&a, &b| compare(a, b).is_eq());
        let tallies = classes
            .map(|class| (class.iter().map(|at| weights[at - list.start]).sum::<f64>(), class[0]));
        let (weight, nearest) = tallies.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)))?;
        Some((nearest as u32, weight / weights.iter().sum::<f64>()))
    });
    let (nearest, shares): (Vec<_>, Vec<_>) = winners.map(Option::unzip).unzip();
    Ok(vec![
        take(targets, &UInt32Array::from(nearest), None)?,
        Arc::new(Float64Array::from(shares)),
    ])
}
