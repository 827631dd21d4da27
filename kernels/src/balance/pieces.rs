//! The histograms of a run of rows. A *piece* is as much of one block as the run holds.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pieces {
    /// By piece.
    pub rows: Vec<u32>,
    pub entry_ends: Vec<u32>,
    /// By entry. A piece's bins come in the order that its rows first have them, table by table.
    pub bins: Vec<u32>,
    pub counts: Vec<u32>,
}

impl Pieces {
    /// `tables` are the rows' bins, `ends` where the pieces end, and `tally` a zero for each bin.
    pub fn new(tables: &[Vec<u32>], ends: &[usize], tally: &mut [u32]) -> Self {
        let (mut pieces, mut seen) = (Self::default(), Vec::new());
        for rows in crate::index::lists_ending_at(ends) {
            seen.resize(seen.len().max(rows.len() * tables.len()), 0);
            let mut distinct = 0;
            for &bin in tables.iter().flat_map(|bins| &bins[rows.clone()]) {
                // Written always, since a branch here would be taken at random.
                seen[distinct] = bin;
                distinct += usize::from(tally[bin as usize] == 0);
                tally[bin as usize] += 1;
            }
            let bins = &seen[..distinct];
            pieces.bins.extend(bins);
            pieces.counts.extend(bins.iter().map(|&bin| std::mem::take(&mut tally[bin as usize])));
            pieces.rows.push(rows.len() as u32);
            pieces.entry_ends.push(pieces.bins.len() as u32);
        }
        pieces
    }

    /// One piece's bins, each with its rows.
    pub(super) fn entries(&self, piece: usize) -> impl Iterator<Item = (usize, u64)> {
        let first = piece.checked_sub(1).map_or(0, |before| self.entry_ends[before]);
        let entries = first as usize..self.entry_ends[piece] as usize;
        entries.map(|entry| (self.bins[entry] as usize, self.counts[entry].into()))
    }
}
