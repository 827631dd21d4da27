//! What the parts hold while blocks move between them, and how uneven that is.

use super::balancer::Balancer;
use super::blocks::Block;
use super::shares::Shares;

/// Many ordered bins are also judged in so many ranges, or their errors could add up unseen.
const RANGES: usize = 10;

/// Each is 0 for parts that are alike, and grows as a relative error does.
#[derive(Clone, Copy)]
pub(super) struct Unevenness {
    /// The deviation of a bin's rows among the parts over their mean, as a mean over the bins.
    pub shares: f64,
    /// The same for ranges of bins.
    pub ranges: f64,
    /// The root of J for each bin and pair of parts.
    pub divergence: f64,
    pub sizes: f64,
}

/// How the rows of one bin or range lie in the parts.
#[derive(Clone, Copy, Default)]
struct Moments {
    /// Once every block is placed.
    total: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn deviation(self, parts: usize) -> f64 {
        (parts as f64 * self.squares - self.sum * self.sum).max(0.0).sqrt() / self.total.max(1.0)
    }

    /// If a part that has `held` rows got `rows` more. Its `scale` is its share over the mean.
    fn with(self, held: f64, rows: f64, scale: f64) -> Self {
        Self {
            sum: self.sum + rows,
            squares: self.squares + rows * (2.0 * held + rows) / scale,
            ..self
        }
    }
}

pub(super) struct Loads<'a> {
    balancer: &'a mut Balancer,
    bins: Vec<Moments>,
    filled_bins: usize,
    /// The sum of the bins' deviations.
    deviations: f64,
    /// By bin. Empty unless there are ranges.
    range_of: Vec<usize>,
    /// Each with its rows by part.
    ranges: Vec<(Moments, Vec<f64>)>,
}

impl<'a> Loads<'a> {
    /// `totals` are by bin, and include the rows that the `balancer` has.
    pub fn new(balancer: &'a mut Balancer, totals: &[u64], are_ordered: bool) -> Self {
        let (parts, all) = (balancer.sizes().len(), totals.iter().sum::<u64>() as f64);
        let filled_bins = totals.iter().filter(|&&total| total > 0).count();
        let moments = |&total: &u64| Moments { total: total as f64, ..Moments::default() };
        let mut loads = Self {
            balancer,
            bins: totals.iter().map(moments).collect(),
            filled_bins,
            deviations: 0.0,
            range_of: Vec::new(),
            ranges: Vec::new(),
        };
        if are_ordered && filled_bins > RANGES + 1 {
            loads.ranges = vec![(Moments::default(), vec![0.0; parts]); RANGES];
            let mut below = 0.0;
            for &Moments { total, .. } in &loads.bins {
                let range =
                    (((below + total / 2.0) / all * RANGES as f64) as usize).min(RANGES - 1);
                loads.range_of.push(range);
                loads.ranges[range].0.total += total;
                below += total;
            }
        }
        for (part, bin) in (0..parts).flat_map(|part| (0..totals.len()).map(move |bin| (part, bin)))
        {
            loads.count(part, bin, 0.0, loads.held(part, bin));
        }
        loads
    }

    pub fn sizes(&self) -> &[u64] {
        self.balancer.sizes()
    }

    pub fn shares(&self) -> &Shares {
        &self.balancer.shares
    }

    pub fn filled_bins(&self) -> usize {
        self.filled_bins
    }

    fn held(&self, part: usize, bin: usize) -> f64 {
        self.balancer.counts().rows[part][bin] as f64
    }

    fn count(&mut self, part: usize, bin: usize, held: f64, rows: f64) {
        let (parts, old, scale) = (self.sizes().len(), self.bins[bin], self.shares().scale(part));
        self.bins[bin] = old.with(held, rows, scale);
        self.deviations += self.bins[bin].deviation(parts) - old.deviation(parts);
        if let Some(&range) = self.range_of.get(bin) {
            let (moments, by_part) = &mut self.ranges[range];
            *moments = moments.with(by_part[part], rows, scale);
            by_part[part] += rows;
        }
    }

    /// `sign` is 1 to add the block, and -1 to take it back.
    pub fn shift(&mut self, block: &Block, part: usize, sign: i64) {
        for &(bin, rows) in &block.histogram {
            self.count(part, bin, self.held(part, bin), sign as f64 * rows as f64);
        }
        self.balancer.shift(&block.histogram, block.rows, part, sign);
    }

    /// The sum of the deviations of the block's bins, if it went to `part`.
    pub fn deviations_with(&self, block: &Block, part: usize) -> f64 {
        let after = |&(bin, rows): &(usize, u64)| {
            self.bins[bin]
                .with(self.held(part, bin), rows as f64, self.shares().scale(part))
                .deviation(self.sizes().len())
        };
        block.histogram.iter().map(after).sum()
    }

    pub fn unevenness(&self) -> Unevenness {
        let (parts, sizes) = (self.sizes().len(), self.sizes().iter().map(|&size| size as f64));
        let sizes = sizes.enumerate().fold(Moments::default(), |all, (part, size)| {
            all.with(0.0, size, self.shares().scale(part))
        });
        let ranges = self.ranges.iter().map(|(moments, _)| moments.deviation(parts));
        let pairs = 2.0 * (parts * parts) as f64;
        Unevenness {
            shares: self.deviations / self.filled_bins as f64,
            ranges: ranges.sum::<f64>() / RANGES as f64,
            divergence: (self.balancer.j().max(0.0) / pairs / self.filled_bins as f64).sqrt(),
            sizes: Moments { total: sizes.sum, ..sizes }.deviation(parts),
        }
    }
}
