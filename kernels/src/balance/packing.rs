//! Places blocks of unequal sizes, which one pass cannot do well: the largest must go first.
//!
//! Those that a [`Survey`] kept are shared out together. Any others fill up the parts as they come.

use std::collections::HashMap;

use super::balancer::{Balancer, least_by};
use super::blocks::Survey;
use super::loads::Loads;
use super::search::Search;

/// What the bins stand for.
#[derive(Clone, Copy, Debug)]
pub struct Bins {
    /// Whether every column holds classes. Even classes then come before even sizes.
    pub are_classes: bool,
    /// Whether they are the intervals of one column.
    pub are_ordered: bool,
}

pub(super) struct Packing {
    /// By the block's number.
    parts: HashMap<u64, usize>,
    /// That of the next block.
    number: u64,
    /// By bin, once every block is placed.
    totals: Vec<u64>,
    /// The size that the other blocks could fill a part of the mean share to.
    level: f64,
}

impl Packing {
    /// Leaves the largest blocks in the `balancer`.
    pub fn new(balancer: &mut Balancer, mut survey: Survey, bins: Bins) -> Self {
        let (blocks, counts) = (survey.take_largest(), balancer.counts());
        let totals = survey.totals.iter().enumerate().map(|(bin, rows)| rows + counts.total(bin));
        let (totals, strata) = (totals.collect::<Vec<_>>(), counts.grid.strata().count());
        let mut parts = HashMap::new();
        if let Some(largest) = blocks.first() {
            balancer.note_blocks(survey.blocks, largest.rows);
            let loads = Loads::new(balancer, &totals, bins.are_ordered);
            let has_classes = bins.are_classes && loads.filled_bins() > 1;
            let found = Search::run(loads, &blocks, has_classes, strata);
            parts.extend(blocks.iter().map(|block| block.number).zip(found));
        }
        let left = survey.rows - blocks.iter().map(|block| block.rows).sum::<u64>();
        Self { parts, number: 0, totals, level: level(balancer, left) }
    }

    /// Takes every block of the survey again, in order.
    pub fn place(&mut self, balancer: &mut Balancer, block: &[(usize, u64)], rows: u64) -> usize {
        self.number += 1;
        if let Some(&part) = self.parts.get(&(self.number - 1)) {
            return part;
        }
        let (sizes, held, shares) = (balancer.sizes(), &balancer.counts().rows, &balancer.shares);
        let load = |part: usize| -> f64 {
            let share = |bin: usize| held[part][bin] as f64 / self.totals[bin] as f64;
            block.iter().map(|&(bin, rows)| rows as f64 * share(bin)).sum::<f64>()
                / shares.scale(part)
        };
        let roomy = (0..sizes.len())
            .filter(|&part| (sizes[part] + rows) as f64 <= self.level * shares.scale(part));
        let best = roomy
            .map(|part| (load(part), sizes[part], part))
            .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let smallest = || {
            least_by(0..sizes.len(), |part| {
                sizes[part] as f64 - self.level * (shares.scale(part) - 1.0)
            })
        };
        let part = best.map_or_else(smallest, |(.., part)| part);
        balancer.shift(block, rows, part, 1);
        part
    }
}

/// The greatest size that so many `rows` could bring all smaller parts up to.
fn level(balancer: &Balancer, rows: u64) -> f64 {
    let parts = balancer.sizes().iter().enumerate();
    let mut parts =
        Vec::from_iter(parts.map(|(part, &size)| (size as f64, balancer.shares.scale(part))));
    parts.sort_unstable_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (mut sum, mut scales) = (rows as f64, 0.0);
    let levels = parts.into_iter().map(|(size, scale)| {
        (sum, scales) = (sum + size, scales + scale);
        sum / scales
    });
    levels.fold(f64::INFINITY, f64::min)
}
