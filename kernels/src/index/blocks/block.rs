//! One block: its rows in f32, measured from its centre.

use std::ops::Range;

use crate::metric::{UNDERFLOW, rounding};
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
    pub fn new(all: Stored, rows: Range<usize>) -> Self {
        let (dims, members) = (all.dims(), 0..rows.len() as u32);
        let (own, mut scratch) = (all.slice(rows.clone()), Vec::new());
        let center = own.mean(members.clone());
        let spans = spans(own, members, &center);
        let longest = spans.iter().copied().fold(0.0, f64::max);
        let radius = longest * (1.0 + rounding(dims)) + UNDERFLOW;

        let (first, scale) = (own.row(0, &mut scratch).to_vec(), 1.0 / radius);
        let mut offsets = Vec::with_capacity((rows.len() + MAX_STRIP) * dims);
        let mut is_pile = rows.len() >= MIN_PILE;
        for row in 0..rows.len() {
            let row = own.row(row, &mut scratch);
            is_pile = is_pile && row == first;
            offsets.extend(row.iter().zip(&center).map(|(x, c)| ((x - c) * scale) as f32));
        }
        offsets.resize((rows.len() + MAX_STRIP) * dims, 0.0);
        let bias =
            |span: &f64| (-0.5 * (1.0 - product_error(dims)) * (span * scale).powi(2)) as f32;
        let biases = spans.iter().map(bias).chain([f32::NEG_INFINITY; MAX_STRIP]).collect();
        Self { rows, center, spans, radius, is_pile, offsets, biases }
    }
}

/// Summed in several parts, which is faster and no less accurate than in order.
pub(super) fn spans(all: Stored, rows: impl Iterator<Item = u32>, center: &[f64]) -> Vec<f64> {
    let mut scratch = Vec::new();
    let span = |row: u32| {
        let mut sums = [0.0; 8];
        for (row, center) in all.row(row as usize, &mut scratch).chunks(8).zip(center.chunks(8)) {
            sums.iter_mut()
                .zip(row)
                .zip(center)
                .for_each(|((sum, x), c)| *sum += (x - c) * (x - c));
        }
        sums.iter().sum::<f64>().sqrt()
    };
    rows.map(span).collect()
}
