//! Joins pieces into blocks, and keeps the largest of those.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::pieces::Pieces;

/// Fixed, since they settle the result. Together they take about 4 MB.
const MOST_BLOCKS: usize = 1 << 14;
const MOST_ENTRIES: usize = 1 << 17;

#[derive(Default)]
pub(super) struct OpenBlock {
    pub pieces: usize,
    pub rows: u64,
    /// By bin.
    pub tally: Vec<u64>,
    /// Valid after [`sum_up`](Self::sum_up).
    pub histogram: Vec<(usize, u64)>,
}

impl OpenBlock {
    pub fn new(bins: usize) -> Self {
        Self { tally: vec![0; bins], ..Self::default() }
    }

    pub fn add(&mut self, pieces: &Pieces, piece: usize) {
        for (bin, rows) in pieces.entries(piece) {
            if self.tally[bin] == 0 {
                self.histogram.push((bin, 0));
            }
            self.tally[bin] += rows;
        }
        self.pieces += 1;
        self.rows += u64::from(pieces.rows[piece]);
    }

    pub fn sum_up(&mut self) {
        self.histogram.sort_unstable_by_key(|&(bin, _)| bin);
        self.histogram.iter_mut().for_each(|(bin, rows)| *rows = self.tally[*bin]);
    }

    pub fn clear(&mut self) {
        self.histogram.drain(..).for_each(|(bin, _)| self.tally[bin] = 0);
        (self.pieces, self.rows) = (0, 0);
    }
}

pub(super) struct Block {
    /// Its position among all blocks.
    pub number: u64,
    pub rows: u64,
    pub histogram: Vec<(usize, u64)>,
}

/// What a first pass over the blocks learns.
pub struct Survey {
    open: OpenBlock,
    /// By size, largest first, and then by number.
    largest: BTreeMap<(Reverse<u64>, u64), Block>,
    entries: usize,
    /// The size of the largest block that has been let go.
    floor: u64,
    pub(super) blocks: u64,
    pub(super) rows: u64,
    /// By bin.
    pub(super) totals: Vec<u64>,
}

impl Survey {
    pub fn new(bins: usize) -> Self {
        let (open, largest, totals) = (OpenBlock::new(bins), BTreeMap::new(), vec![0; bins]);
        Self { open, largest, entries: 0, floor: 0, blocks: 0, rows: 0, totals }
    }

    /// With `continues`, the first piece belongs to the block that the previous run ended in.
    pub fn add(&mut self, pieces: &Pieces, continues: bool) {
        for piece in 0..pieces.rows.len() {
            if piece > 0 || !continues {
                self.close_block();
            }
            self.open.add(pieces, piece);
        }
    }

    fn close_block(&mut self) {
        if self.open.pieces == 0 {
            return;
        }
        self.open.sum_up();
        let (number, &OpenBlock { rows, ref histogram, .. }) = (self.blocks, &self.open);
        histogram.iter().for_each(|&(bin, rows)| self.totals[bin] += rows);
        (self.blocks, self.rows) = (number + 1, self.rows + rows);
        if rows > self.floor {
            self.entries += histogram.len();
            let block = Block { number, rows, histogram: histogram.clone() };
            self.largest.insert((Reverse(rows), number), block);
        }
        self.open.clear();
        while self.largest.len() > 1
            && (self.largest.len() > MOST_BLOCKS || self.entries > MOST_ENTRIES)
            && let Some((_, smallest)) = self.largest.pop_last()
        {
            (self.entries, self.floor) = (self.entries - smallest.histogram.len(), smallest.rows);
        }
    }

    /// Ends the pass. The largest come first.
    pub(super) fn take_largest(&mut self) -> Vec<Block> {
        self.close_block();
        std::mem::take(&mut self.largest).into_values().collect()
    }
}
