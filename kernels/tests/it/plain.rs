//! The distances from raw features, written apart from the kernels' own, as an oracle must be.

use std::f64::consts::PI;

pub const METRICS: [&str; 8] = [
    "euclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "haversine",
    "hamming",
    "jaccard",
    "inner_product",
];
pub const GEOMETRIC: usize = 5;

pub fn is_usable(metric: &str, row: &[f64]) -> bool {
    row.iter().all(|x| x.is_finite()) && (metric != "cosine" || row.iter().any(|&x| x != 0.0))
}

pub fn distance(metric: &str, a: &[f64], b: &[f64]) -> f64 {
    let gaps = (0..a.len()).map(|axis| (a[axis] - b[axis]).abs());
    let bits = |of: fn(u32, u32) -> u32| {
        f64::from(a.iter().zip(b).map(|(&a, &b)| of(a as u32, b as u32).count_ones()).sum::<u32>())
    };
    match metric {
        "hamming" => bits(|a, b| a ^ b),
        "jaccard" if bits(|a, b| a | b) == 0.0 => 0.0,
        "jaccard" => bits(|a, b| a ^ b) / bits(|a, b| a | b),
        "inner_product" => 0.0 - a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>(),
        "euclidean" => sum_of_squares(gaps).sqrt(),
        "manhattan" => gaps.sum(),
        "chebyshev" => gaps.fold(0.0, f64::max),
        "cosine" => sum_of_squares(unit(a).zip(unit(b)).map(|(a, b)| a - b)) / 2.0,
        _ => {
            let east = match b[0] - a[0] {
                east if east > 180.0 => east - 360.0,
                east if east < -180.0 => east + 360.0,
                east => east,
            };
            let half_sine_squared = |degrees: f64| libm::sin(degrees * (PI / 360.0)).powi(2);
            let cosine = |degrees: f64| match degrees.abs() {
                90.0 => 0.0,
                _ => libm::cos(degrees * (PI / 180.0)),
            };
            let cosines = cosine(a[1]) * cosine(b[1]);
            let haversine = half_sine_squared(b[1] - a[1]) + cosines * half_sine_squared(east);
            2.0 * 6_371_008.8 * libm::asin(haversine.sqrt().min(1.0))
        }
    }
}

fn sum_of_squares(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|x| x * x).sum()
}

fn unit(row: &[f64]) -> impl Iterator<Item = f64> {
    let lift = if row.iter().all(|x| x.abs() < 1e-145) { 2f64.powi(600) } else { 1.0 };
    let length = sum_of_squares(row.iter().map(|x| x * lift)).sqrt();
    row.iter().map(move |x| x * lift / length)
}
