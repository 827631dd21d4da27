//! Weighs a document's terms.

use serde::{Deserialize, Serialize};

use super::terms::Terms;
use super::tokenizer::{Splitting, Words};
use crate::metric::normalize;
use crate::points::SparseMatrix;

/// Of a term that is in so many of `all` documents, as if one more held every term.
pub fn inverse_frequency(documents: u64, all: u64) -> f64 {
    libm::log((all + 1) as f64 / (documents + 1) as f64) + 1.0
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Vectorizer {
    pub splitting: Splitting,
    pub terms: Terms,
    /// For each term, rising.
    pub axes: Vec<u32>,
    pub dims: usize,
    /// For each term. With them, rows have a length of 1; without, they are counts.
    pub inverse_frequencies: Option<Vec<f64>>,
}

impl Vectorizer {
    /// Counts terms, each on the axis of its number.
    pub fn counting(splitting: Splitting, terms: Terms) -> Self {
        let (axes, dims) = ((0..terms.len() as u32).collect(), terms.len());
        Self { splitting, terms, axes, dims, inverse_frequencies: None }
    }

    /// Adds a row, which is empty if no term is known.
    pub fn push(&self, words: &Words, rows: &mut SparseMatrix) {
        let mut numbers: Vec<_> = words.terms().filter_map(|term| self.terms.find(term)).collect();
        numbers.sort_unstable();
        for copies in numbers.chunk_by(|a, b| a == b) {
            let number = copies[0] as usize;
            let factor = self.inverse_frequencies.as_ref().map_or(1.0, |all| all[number]);
            rows.push(self.axes[number], copies.len() as f64 * factor);
        }
        rows.end_row();
        if self.inverse_frequencies.is_some() {
            normalize(rows.values_mut(rows.view().len() - 1));
        }
    }
}
