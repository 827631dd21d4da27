//! A union that does not show who gave a row: an invertible Bloom table, sent as a secure sum.
//!
//! A cell is a count, a tag and a row, each summed over the rows that fall into it.

use super::Refusal;
use super::masks::{WORD_BYTES, random, words};
use super::messages::digest;

/// A row falls into one cell of each.
const SUBTABLES: usize = 4;
/// About one table in 300 cannot be taken apart, and is sent again with new tags.
pub(super) const ATTEMPTS: usize = 8;

/// Depends only on the query, so every owner's table has the same size.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    subtable_cells: usize,
    cell_words: usize,
}

impl Shape {
    pub fn new(k: usize, row_bytes: usize) -> Self {
        Self {
            subtable_cells: (2 * k).div_ceil(5) + 8,
            cell_words: 2 + row_bytes.div_ceil(WORD_BYTES),
        }
    }

    pub fn words(self) -> usize {
        SUBTABLES * self.subtable_cells * self.cell_words
    }

    fn cells_of(self, tag: u128) -> [usize; SUBTABLES] {
        let digest = digest([&tag.to_le_bytes()[..]]);
        std::array::from_fn(|subtable| {
            let draw = u64::from_le_bytes(digest.as_chunks().0[subtable]);
            subtable * self.subtable_cells + (draw % self.subtable_cells as u64) as usize
        })
    }

    fn apply(self, table: &mut [u128], entry: &[u128], change: fn(u128, u128) -> u128) {
        for cell in self.cells_of(entry[1]) {
            let sums = table[cell * self.cell_words..].iter_mut();
            sums.zip(entry).for_each(|(sum, &word)| *sum = change(*sum, word));
        }
    }

    /// Each row must fit.
    pub fn table(self, rows: &[Vec<u8>]) -> Result<Vec<u128>, Refusal> {
        let mut table = vec![0; self.words()];
        for row in rows {
            let mut padded = row.clone();
            padded.resize((self.cell_words - 2) * WORD_BYTES, 0);
            let entry: Vec<_> = [1, random()?].into_iter().chain(words(&padded)).collect();
            self.apply(&mut table, &entry, u128::wrapping_add);
        }
        Ok(table)
    }

    /// The padded rows of a sum of tables, unless some have no cell to themselves.
    pub fn rows(self, mut table: Vec<u128>) -> Option<Vec<Vec<u8>>> {
        let cells = SUBTABLES * self.subtable_cells;
        let (mut rows, mut unvisited) = (Vec::new(), Vec::from_iter(0..cells));
        while let Some(cell) = unvisited.pop().filter(|_| rows.len() <= cells) {
            if table[cell * self.cell_words] == 1 {
                let entry = table[cell * self.cell_words..][..self.cell_words].to_vec();
                self.apply(&mut table, &entry, u128::wrapping_sub);
                unvisited.extend(self.cells_of(entry[1]));
                rows.push(entry[2..].iter().flat_map(|word| word.to_le_bytes()).collect());
            }
        }
        table.iter().all(|&word| word == 0).then_some(rows)
    }
}
