//! The five distances from raw features, written apart from the kernels' own, as an oracle must be.

use std::f64::consts::PI;

pub const METRICS: [&str; 5] = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"];

pub fn is_usable(metric: &str, row: &[f64]) -> bool {
    row.iter().all(|x| x.is_finite()) && (metric != "cosine" || row.iter().any(|&x| x != 0.0))
}

pub fn distance(metric: &str, a: &[f64], b: &[f64]) -> f64 {
    let gaps = (0..a.len()).map(|axis| (a[axis] - b[axis]).abs());
    match metric {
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
