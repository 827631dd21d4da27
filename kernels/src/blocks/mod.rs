//! The index for data of many dimensions: blocks of rows around centres, scanned with f32 products.
//!
//! A query skips a block, or the rows at either end of it, by their distances to its centre: the
//! *pivot index*. The rest are filtered by `|q|² + |x|² - 2 q·x`, with both taken from the centre so
//! that little cancels, and only the survivors get a reported distance.

mod basis;
mod order;
mod scan;
mod shadows;

use std::ops::Range;

use rayon::prelude::*;

pub(crate) use order::block_order;
pub(crate) use shadows::Shadows;

use crate::Stored;
use crate::points::{UNDERFLOW, rounding};

/// The most rows that are multiplied at once. So many rows of padding follow the last block.
const MAX_STRIP: usize = 8;

struct Block {
    rows: Range<usize>,
    center: Vec<f64>,
    /// Each row's distance to the centre; nearly ascending.
    spans: Vec<f64>,
    /// Never 0, nor below a row's true distance to the centre.
    radius: f64,
    /// Whether the rows are all equal, and so sorted by id.
    is_pile: bool,
    /// The rows less the centre, in units of `radius`, and then padding.
    offsets: Vec<f32>,
    /// Minus half of each offset's squared length, less its share of the error.
    biases: Vec<f32>,
}

pub(crate) struct Blocks {
    blocks: Vec<Block>,
}

/// Bounds the error of a filtered square, as a share of `|q|² + |x|²`.
///
/// With u = 2⁻²⁴, the product and its bias take `dims + 1` roundings of at most
/// `u (|q||x| + |x|²/2)`, and count twice. Rounding the offsets, the bias and the threshold to f32
/// adds under `8u`. The last factor covers terms in u².
fn product_error(dims: usize) -> f64 {
    (dims + 8) as f64 * f64::from(f32::EPSILON) * 1.01
}

impl Blocks {
    pub fn new(rows: Stored, block_ends: &[u32]) -> Self {
        let start_of = |block: usize| block.checked_sub(1).map_or(0, |at| block_ends[at] as usize);
        let blocks = block_ends.par_iter().enumerate();
        let blocks = blocks.map(|(block, &end)| Block::new(rows, start_of(block)..end as usize));
        Self { blocks: blocks.collect() }
    }
}

impl Block {
    fn new(all: Stored, rows: Range<usize>) -> Self {
        let (dims, members) = (all.dims(), 0..rows.len() as u32);
        let (own, mut scratch) = (all.slice(rows.clone()), Vec::new());
        let center = mean(own, members.clone());
        let spans = spans(own, members, &center);
        let longest = spans.iter().copied().fold(0.0, f64::max);
        let radius = longest * (1.0 + rounding(dims)) + UNDERFLOW;

        let (first, scale) = (own.row(0, &mut scratch).to_vec(), 1.0 / radius);
        let mut offsets = Vec::with_capacity((rows.len() + MAX_STRIP) * dims);
        let mut is_pile = rows.len() >= order::MIN_PILE;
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

fn mean(all: Stored, rows: impl ExactSizeIterator<Item = u32>) -> Vec<f64> {
    let (mut sums, mut scratch, count) = (vec![0.0; all.dims()], Vec::new(), rows.len() as f64);
    for row in rows {
        sums.iter_mut().zip(all.row(row as usize, &mut scratch)).for_each(|(sum, x)| *sum += x);
    }
    sums.into_iter().map(|sum| sum / count).collect()
}

/// Summed in several parts, which is faster and no less accurate than in order.
fn spans(all: Stored, rows: impl Iterator<Item = u32>, center: &[f64]) -> Vec<f64> {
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
