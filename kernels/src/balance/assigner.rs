//! Joins pieces into blocks, places them in order, and splits a part that overflows.
//!
//! A row's *seat* is its position among its part's rows of its bin. A split moves every other seat,
//! so a row's last part follows from its first part and seat.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::balancer::Balancer;
use super::blocks::{OpenBlock, Survey};
use super::counts::Counts;
use super::grid::{MAX_COUNTS, MAX_PARTS};
use super::packing::{Bins, Packing};
use super::pieces::Pieces;

/// Where one run's rows go.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Assignment {
    /// By piece.
    pub parts: Vec<u32>,
    /// These two only with a capacity. By piece: how many splits came before it.
    pub splits_before: Vec<u32>,
    /// By entry: the seat of its first row.
    pub seats: Vec<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Overflow {
    /// Splitting it would move rows of an earlier run.
    Stored {
        part: usize,
        rows: u64,
        stored: u64,
    },
    TooManyParts(usize),
}

/// For each part, the splits that it went through.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Splits {
    by_part: Vec<Vec<Split>>,
    count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Split {
    number: u32,
    new_part: u32,
    /// The bins whose even seats move. Every second bin of an odd count is one, to keep the halves equal.
    flipped: Vec<u32>,
}

impl Splits {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn last_part(&self, mut part: u32, mut splits_before: u32, bin: u32, mut seat: u64) -> u32 {
        let next = |part: u32, from| {
            let splits = self.by_part.get(part as usize)?;
            splits.get(splits.partition_point(|split| split.number < from))
        };
        while let Some(split) = next(part, splits_before) {
            if (seat % 2 == 1) != split.flipped.binary_search(&bin).is_ok() {
                part = split.new_part;
            }
            (seat, splits_before) = (seat / 2, split.number + 1);
        }
        part
    }
}

/// Assigns blocks to parts as their pieces arrive.
pub struct Assigner {
    balancer: Balancer,
    capacity: Option<u64>,
    /// Each part's rows from earlier runs.
    stored: Vec<u64>,
    splits: Splits,
    packing: Option<Packing>,
    open: OpenBlock,
    /// With a capacity: each of its entries' bin, and its rows of that bin before the entry.
    open_entries: Vec<(usize, u64)>,
    /// The pieces and entries of each run that has not been handed back.
    waiting: VecDeque<[usize; 2]>,
    assigned: Assignment,
}

impl Assigner {
    /// With a capacity, the grid must have one table.
    pub fn new(balancer: Balancer, capacity: Option<u64>) -> Self {
        Self {
            stored: balancer.sizes().to_vec(),
            packing: None,
            open: OpenBlock::new(balancer.counts().grid.bins()),
            open_entries: Vec::new(),
            balancer,
            capacity,
            splits: Splits::default(),
            waiting: VecDeque::new(),
            assigned: Assignment::default(),
        }
    }

    /// Settles the parts of the largest blocks ahead of the rest. The same pieces must follow as
    /// the `survey` took, and there must be no capacity.
    pub fn pack(&mut self, survey: Survey, bins: Bins) {
        self.packing = Some(Packing::new(&mut self.balancer, survey, bins));
    }

    pub fn counts(&self) -> &Counts {
        self.balancer.counts()
    }

    /// With `continues`, the first piece belongs to the block that the previous run ended in.
    pub fn add(&mut self, pieces: &Pieces, continues: bool) -> Result<(), Overflow> {
        for piece in 0..pieces.rows.len() {
            if piece > 0 || !continues {
                self.close_block()?;
            }
            if self.capacity.is_some() {
                let entries = pieces.entries(piece).map(|(bin, _)| (bin, self.open.tally[bin]));
                self.open_entries.extend(entries);
            }
            self.open.add(pieces, piece);
        }
        self.waiting.push_back([pieces.rows.len(), pieces.bins.len()]);
        Ok(())
    }

    /// Must also be called after the last run.
    pub fn close_block(&mut self) -> Result<(), Overflow> {
        let (open, assigned) = (&mut self.open, &mut self.assigned);
        if open.pieces == 0 {
            return Ok(());
        }
        open.sum_up();
        let part = match &mut self.packing {
            Some(packing) => packing.place(&mut self.balancer, &open.histogram, open.rows),
            None => self.balancer.place(&open.histogram, open.rows),
        };
        assigned.parts.resize(assigned.parts.len() + open.pieces, part as u32);
        let held = &self.balancer.counts().rows[part];
        assigned.seats.extend(
            self.open_entries.drain(..).map(|(bin, before)| held[bin] - open.tally[bin] + before),
        );
        open.clear();
        let Some(capacity) = self.capacity else { return Ok(()) };
        assigned.splits_before.resize(assigned.parts.len(), self.splits.count);
        if self.balancer.sizes()[part] > capacity { self.split(part, capacity) } else { Ok(()) }
    }

    fn split(&mut self, part: usize, capacity: u64) -> Result<(), Overflow> {
        let (mut counts, mut unchecked) = (self.counts().clone(), vec![part]);
        while let Some(part) = unchecked.pop() {
            let (rows, new_part) = (counts.rows[part].iter().sum(), counts.rows.len());
            if rows <= capacity {
                continue;
            }
            if let Some(&stored @ 1..) = self.stored.get(part) {
                return Err(Overflow::Stored { part, rows, stored });
            }
            if new_part >= MAX_PARTS.min(MAX_COUNTS / counts.grid.bins()) {
                return Err(Overflow::TooManyParts(new_part));
            }
            let odd = (0..).zip(&counts.rows[part]).filter(|(_, rows)| *rows % 2 == 1);
            let flipped: Vec<u32> = odd.map(|(bin, _)| bin).skip(1).step_by(2).collect();
            let mut moved: Vec<_> = counts.rows[part].iter().map(|rows| rows / 2).collect();
            flipped.iter().for_each(|&bin| moved[bin as usize] += 1);
            counts.rows[part].iter_mut().zip(&moved).for_each(|(rows, moved)| *rows -= moved);
            counts.rows.push(moved);

            let Splits { by_part, count } = &mut self.splits;
            by_part.resize(new_part, Vec::new());
            by_part[part].push(Split { number: *count, new_part: new_part as u32, flipped });
            *count += 1;
            unchecked.extend([new_part, part]);
        }
        self.balancer =
            Balancer::new(counts, self.balancer.method()).with_shares(self.balancer.shares.clone());
        Ok(())
    }

    /// The assignments of the oldest runs, as far as all their blocks are placed.
    pub fn take_assignments(&mut self) -> Vec<Assignment> {
        let Assignment { parts, splits_before, seats } = std::mem::take(&mut self.assigned);
        let (mut parts, mut splits, mut seats) =
            (parts.into_iter(), splits_before.into_iter(), seats.into_iter());
        let mut assignments = Vec::new();
        while let Some([pieces, entries]) =
            self.waiting.pop_front_if(|[pieces, _]| *pieces <= parts.len())
        {
            assignments.push(Assignment {
                parts: parts.by_ref().take(pieces).collect(),
                splits_before: splits.by_ref().take(pieces).collect(),
                seats: seats.by_ref().take(entries).collect(),
            });
        }
        self.assigned = Assignment {
            parts: parts.collect(),
            splits_before: splits.collect(),
            seats: seats.collect(),
        };
        assignments
    }

    pub fn finish(self) -> (Counts, Splits) {
        (self.balancer.into_counts(), self.splits)
    }
}
