//! Shares out blocks of unequal sizes: a greedy start, and then moves and swaps that improve on it,
//! by late-acceptance hill climbing (Burke and Bykov).

use std::cmp::Reverse;

use super::balancer::least_by;
use super::blocks::Block;
use super::loads::{Loads, Unevenness};
use crate::random::{Draws, hash};

/// Deviations this close are equal.
const TIE: f64 = 1e-10;
/// Sizes may deviate by this share more than at the start, for the sake of the bins.
const SIZE_SLACK: f64 = 0.02;
const SIZE_WEIGHT: f64 = 0.4;
const RANGE_WEIGHT: f64 = 0.5;
/// Of any excess over the start's unevenness.
const PENALTY: f64 = 8.0;
const STEPS_PER_BLOCK: usize = 1000;
/// Bounds the search, in counts touched. A change to one count costs as much as touching `CHANGE`.
const MOST_WORK: usize = 1 << 24;
const CHANGE: usize = 16;
/// A step is compared with the state of about one such share of each block's steps before.
const MEMORY_SHARE: usize = 60;
/// One step in so many moves a block, and the others swap two.
const MOVE_EVERY: usize = 4;

/// Whether it is worse than the start in some way, and its cost.
type Grade = (bool, f64);

pub(super) struct Search<'a> {
    loads: Loads<'a>,
    /// At least one, and the largest first.
    blocks: &'a [Block],
    /// Whether the bins come before the sizes.
    has_classes: bool,
    /// Of all the parts, once the blocks are in them.
    rows: u64,
    /// By block.
    parts: Vec<usize>,
    /// By part.
    block_counts: Vec<usize>,
}

impl<'a> Search<'a> {
    /// Leaves the blocks in the `loads`, and returns their parts. J has so many `strata`.
    pub fn run(
        loads: Loads<'a>,
        blocks: &'a [Block],
        has_classes: bool,
        strata: usize,
    ) -> Vec<usize> {
        let (parts, block_counts) = (vec![0; blocks.len()], vec![0; loads.sizes().len()]);
        let rows = loads.sizes().iter().copied().chain(blocks.iter().map(|block| block.rows)).sum();
        let mut search = Self { loads, blocks, has_classes, rows, parts, block_counts };
        search.start();
        let start = search.loads.unevenness();
        search.level();
        let (entries, parts) = (
            blocks.iter().map(|block| block.histogram.len()).sum::<usize>(),
            search.block_counts.len(),
        );
        let work = entries.div_ceil(blocks.len()) * (CHANGE + parts) + strata * parts;
        search.improve(start, (STEPS_PER_BLOCK * blocks.len()).min(MOST_WORK / work));
        search.parts
    }

    /// With classes, the most lopsided block goes first, to where its classes end up the most even.
    /// Without, the largest goes first, to the smallest part.
    fn start(&mut self) {
        let (blocks, mut order) = (self.blocks, Vec::from_iter(0..self.blocks.len()));
        let (seed, shares) = (self.loads.shares().seed, self.loads.shares().clone());
        let place =
            |at: usize| seed.map_or(blocks[at].number, |seed| hash(seed, blocks[at].number));
        order.sort_by_cached_key(|&at| (Reverse(blocks[at].rows), place(at)));
        if self.has_classes {
            let squared = |rows: u64| u128::from(rows).pow(2);
            let bins = self.loads.filled_bins() as u128;
            order.sort_by_cached_key(|&at| {
                let rows = blocks[at].histogram.iter().map(|&(_, rows)| rows);
                let variance = bins * rows.clone().map(squared).sum::<u128>() - squared(rows.sum());
                (Reverse(variance), place(at))
            });
        }
        for at in order {
            let (sizes, parts) = (self.loads.sizes(), 0..self.block_counts.len());
            let fill = |part: usize| {
                (sizes[part] as f64 + blocks[at].rows as f64 / 2.0) / shares.scale(part)
            };
            let (least_fill, has_empty) = (fill(least_by(parts.clone(), fill)), sizes.contains(&0));
            let eligible = parts.filter(|&part| match (has_empty, self.has_classes) {
                (true, _) => sizes[part] == 0,
                (false, true) => true,
                (false, false) => fill(part) == least_fill,
            });
            let costs: Vec<_> = eligible
                .map(|part| (self.loads.deviations_with(&blocks[at], part), part))
                .collect();
            let least = costs.iter().map(|&(cost, _)| cost).fold(f64::INFINITY, f64::min);
            let tied = costs.iter().filter(|(cost, _)| *cost <= least + TIE).map(|&(_, part)| part);
            self.put(at, least_by(tied, fill));
        }
    }

    fn put(&mut self, block: usize, part: usize) {
        self.loads.shift(&self.blocks[block], part, 1);
        self.parts[block] = part;
        self.block_counts[part] += 1;
    }

    fn relocate(&mut self, block: usize, part: usize) {
        self.loads.shift(&self.blocks[block], self.parts[block], -1);
        self.block_counts[self.parts[block]] -= 1;
        self.put(block, part);
    }

    /// Its size, as it compares with those of parts that have other shares.
    fn size(&self, part: usize) -> f64 {
        self.loads.shares().level(part, self.loads.sizes()[part], self.rows)
    }

    fn smallest_part(&self) -> usize {
        least_by(0..self.block_counts.len(), |part| self.size(part))
    }

    /// One that has blocks to give, and is more than the largest block above the smallest part.
    fn oversized_part(&self) -> Option<usize> {
        let most = self.size(self.smallest_part()) + self.blocks[0].rows as f64 + 0.5;
        (0..self.block_counts.len())
            .find(|&part| self.size(part) > most && self.block_counts[part] > 0)
    }

    /// Moves small blocks until all sizes are within one block.
    fn level(&mut self) {
        while self.oversized_part().is_some() {
            for block in (0..self.blocks.len()).rev() {
                let smallest = self.smallest_part();
                if self.size(self.parts[block])
                    > self.size(smallest) + self.blocks[0].rows as f64 + 0.5
                {
                    self.relocate(block, smallest);
                }
            }
        }
    }

    fn grade(&self, start: Unevenness) -> Grade {
        let Unevenness { shares, ranges, divergence, sizes } = self.loads.unevenness();
        let mut excess = (sizes - libm::hypot(start.sizes, SIZE_SLACK)).max(0.0);
        if self.has_classes {
            excess += (shares - start.shares).max(0.0) + (divergence - start.divergence).max(0.0);
        }
        let cost = shares + divergence + RANGE_WEIGHT * ranges + SIZE_WEIGHT * sizes;
        (excess > TIE, cost + PENALTY * excess)
    }

    fn improve(&mut self, start: Unevenness, steps: usize) {
        let (blocks, parts, mut draws) = (
            self.blocks.len(),
            self.block_counts.len(),
            Draws::new(self.loads.shares().seed.unwrap_or(0), 0, 0),
        );
        let mut draw = |count: usize| (draws.uniform() * count as f64) as usize;
        let (mut best, mut best_parts) = (self.grade(start), self.parts.clone());
        let (mut cost, mut moved) = (best.1, Vec::new());
        let mut earlier = vec![cost; (steps / blocks / MEMORY_SHARE).max(1)];
        for (step, slot) in (0..steps).zip((0..earlier.len()).cycle()) {
            let (block, other) = (draw(blocks), (step % MOVE_EVERY > 0).then(|| draw(blocks)));
            let (from, to) =
                (self.parts[block], other.map_or_else(|| draw(parts), |other| self.parts[other]));
            if from == to {
                continue;
            }
            self.exchange(block, other, to);
            let grade = self.grade(start);
            let is_allowed = self.loads.sizes()[from] > 0 && self.oversized_part().is_none();
            if is_allowed && grade.1 <= cost.max(earlier[slot]) {
                cost = grade.1;
                moved.extend([block].into_iter().chain(other));
                if grade < (best.0, best.1 - TIE) {
                    best = grade;
                    moved.drain(..).for_each(|block| best_parts[block] = self.parts[block]);
                }
            } else {
                self.exchange(block, other, from);
            }
            earlier[slot] = cost;
        }
        best_parts.into_iter().enumerate().for_each(|(block, part)| self.relocate(block, part));
    }

    /// Moves `block` to `part`, and any `other` to where that was.
    fn exchange(&mut self, block: usize, other: Option<usize>, part: usize) {
        if let Some(other) = other {
            self.relocate(other, self.parts[block]);
        }
        self.relocate(block, part);
    }
}
