//! One block: its rows in f32, measured from its centre.

use std::ops::Range;

use crate::metric::{Metric, UNDERFLOW, rounding};
use crate::points::Stored;

/// So many equal rows get a block of their own.
pub(super) const MIN_PILE: usize = 32;

/// The most rows that are multiplied at once. So many rows of padding follow the last block.
pub(super) const MAX_STRIP: usize = 8;

pub(super) struct Block {
    pub rows: Range<usize>,
    pub center: Vec<f64>,
    /// Each row's distance to the centre; nearly ascending.
    pub spans: Vec<f64>,
    /// Never 0, nor below a row's true distance to the centre.
    pub radius: f64,
    /// Whether the rows are all equal, and so sorted by id.
    pub is_pile: bool,
    /// The rows less the centre, in units of `radius`, and then padding.
    pub offsets: Vec<f32>,
    /// Minus half of each offset's squared length, less its share of the error.
    pub biases: Vec<f32>,
}

/// Bounds the error of a filtered square, as a share of `|q|² + |x|²`.
///
/// With u = 2⁻²⁴, the product and its bias take `dims + 1` roundings of at most
/// `u (|q||x| + |x|²/2)`, and count twice. Rounding the offsets, the bias and the threshold to f32
/// adds under `8u`. The last factor covers terms in u².
pub(super) fn product_error(dims: usize) -> f64 {
    (dims + 8) as f64 * f64::from(f32::EPSILON) * 1.01
}

impl Block {
    pub fn new(all: Stored, metric: Metric, rows: Range<usize>) -> Self {
        let (dims, members) = (all.dims(), 0..rows.len() as u32);
        let own = all.slice(rows.clone());
        let center = own.mean(members.clone());
        let spans = spans(own, metric, members.clone(), &center);
        let longest = spans.iter().copied().fold(0.0, f64::max);
        let radius = longest * (1.0 + rounding(dims)) + UNDERFLOW;

        let scale = 1.0 / radius;
        let mut offsets = Vec::with_capacity((rows.len() + MAX_STRIP) * dims);
        own.for_each(
            members,
            #[inline(always)]
            |row| {
                offsets.extend(row.iter().zip(&center).map(|(x, c)| ((x - c) * scale) as f32));
            },
        );
        offsets.resize((rows.len() + MAX_STRIP) * dims, 0.0);
        let bias =
            |span: &f64| (-0.5 * (1.0 - product_error(dims)) * (span * scale).powi(2)) as f32;
        let biases = spans.iter().map(bias).chain([f32::NEG_INFINITY; MAX_STRIP]).collect();
        Self { rows, center, spans, radius, is_pile: is_pile(own), offsets, biases }
    }
}

/// Whether a block's rows are all equal, and so sorted by id.
pub(crate) fn is_pile(rows: Stored) -> bool {
    let (mut scratch, mut other) = (Vec::new(), Vec::new());
    let first = rows.row(0, &mut scratch);
    rows.len() >= MIN_PILE && (1..rows.len()).rev().all(|row| rows.row(row, &mut other) == first)
}

/// Summed in several parts, which is faster and no less accurate than in order.
pub(crate) fn spans(
    all: Stored,
    metric: Metric,
    rows: impl Iterator<Item = u32>,
    center: &[f64],
) -> Vec<f64> {
    const PARTS: usize = 16;
    let mut spans = Vec::new();
    all.for_each(
        rows,
        #[inline(always)]
        |row| {
            let gaps = row.iter().zip(center).map(|(x, c)| x - c);
            if !metric.has_euclidean_norm() || row.len() < PARTS {
                return spans.push(metric.length(gaps));
            }
            let mut sums = [0.0; PARTS];
            for (row, center) in
                row.as_chunks::<PARTS>().0.iter().zip(center.as_chunks::<PARTS>().0)
            {
                for at in 0..PARTS {
                    sums[at] += (row[at] - center[at]) * (row[at] - center[at]);
                }
            }
            let rest = gaps.skip(row.len() / PARTS * PARTS).map(|gap| gap * gap);
            spans.push(sums.into_iter().chain(rest).sum::<f64>().sqrt());
        },
    );
    spans
}
