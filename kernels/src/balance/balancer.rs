//! Chooses each block's part by the incremental form of J.
//!
//! In one stratum of M parts, let c be a bin's rows plus one, n their sum over a part, and L a bin's
//! sum of ln c over the parts. Then J = 2 Σ F/n, where a part's F = Σ c (M ln c − L).

use serde::{Deserialize, Serialize};

use super::counts::{Counts, LiveBins};
use super::grid::Stratum;
use super::shares::{Shares, narrow};

/// Costs this close are equal, and the smaller part wins.
const TIE: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The least J among the parts that keep all sizes within one block.
    Guarded,
    Greedy,
    /// The part that holds the least of the block's bins.
    Load,
    RoundRobin,
    /// For single rows that are sorted by bin: by chance, among the parts that lack rows of theirs.
    Lottery,
}

/// With a seed, a part is passed over this often.
const PASSED_OVER: f64 = 0.25;

/// A block's `(bin, rows)`, in the order of the bins.
type Histogram<'a> = &'a [(usize, u64)];

pub struct Balancer {
    counts: Counts,
    method: Method,
    pub(super) shares: Shares,
    sizes: Vec<u64>,
    live: LiveBins,
    strata: Vec<Stratum>,
    /// By bin.
    stratum_of: Vec<u32>,
    totals: Vec<u64>,
    /// By bin and then part.
    cells: Vec<Cell>,
    /// The rows and F, by stratum and then part.
    stratum_rows: Vec<f64>,
    fs: Vec<f64>,
    /// By part. Kept to spare each block their allocation.
    eligible: Vec<usize>,
    costs: Vec<f64>,
    /// 1/n without and with the block.
    inverse_ns: Vec<[f64; 2]>,
}

/// One part's c and ln c in one bin.
#[derive(Clone, Copy)]
struct Cell {
    count: f64,
    log: f64,
}

impl Cell {
    fn new(rows: u64) -> Self {
        let count = (rows + 1) as f64;
        Self { count, log: libm::log(count) }
    }

    /// Of ln c, if `rows` were added.
    fn rise(self, rows: f64) -> f64 {
        let x = rows / self.count;
        // Once a part has grown, five terms of the series are as exact as the logarithm, and far faster.
        if x < 1e-3 {
            x * (1.0 - x * (0.5 - x * (1.0 / 3.0 - x * (0.25 - x * 0.2))))
        } else {
            libm::log1p(x)
        }
    }

    /// `all_logs` is the bin's L.
    fn change_in_f(self, rows: f64, rise: f64, all_logs: f64, parts: usize) -> f64 {
        rows * (parts as f64 * self.log - all_logs)
            + (self.count + rows) * (parts as f64 - 1.0) * rise
    }
}

/// The first of the `parts` whose `cost` is least.
pub(super) fn least_by(parts: impl Iterator<Item = usize>, cost: impl Fn(usize) -> f64) -> usize {
    parts
        .map(|part| (cost(part), part))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |(_, part)| part)
}

impl Balancer {
    pub fn new(counts: Counts, method: Method) -> Self {
        let (parts, bins) = (counts.rows.len(), counts.grid.bins());
        let strata: Vec<_> = counts.grid.strata().collect();
        let stratum_of: Vec<_> =
            (0..).zip(&strata).flat_map(|(at, it)| it.bins.clone().map(move |_| at)).collect();
        let totals: Vec<_> = (0..bins).map(|bin| counts.total(bin)).collect();
        let cells =
            (0..bins).flat_map(|bin| counts.rows.iter().map(move |own| Cell::new(own[bin])));
        let (cells, mut fs) = (cells.collect::<Vec<_>>(), vec![0.0; strata.len() * parts]);
        let mut stratum_rows = fs.clone();
        for (cells, &stratum) in cells.chunks(parts.max(1)).zip(&stratum_of) {
            let all_logs: f64 = cells.iter().map(|cell| cell.log).sum();
            for (at, cell) in (stratum as usize * parts..).zip(cells) {
                stratum_rows[at] += cell.count - 1.0;
                fs[at] += cell.count * (parts as f64 * cell.log - all_logs);
            }
        }
        let (sizes, live, costs) = (counts.sizes(), counts.live(), vec![0.0; parts]);
        let (eligible, inverse_ns) = (Vec::new(), vec![[0.0; 2]; parts]);
        Self {
            counts,
            method,
            shares: Shares::default(),
            sizes,
            live,
            strata,
            stratum_of,
            totals,
            cells,
            stratum_rows,
            fs,
            eligible,
            costs,
            inverse_ns,
        }
    }

    pub fn with_shares(self, shares: Shares) -> Self {
        Self { shares, ..self }
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    pub(super) fn into_counts(self) -> Counts {
        self.counts
    }

    pub fn sizes(&self) -> &[u64] {
        &self.sizes
    }

    pub(super) fn method(&self) -> Method {
        self.method
    }

    /// By the incremental form.
    pub fn j(&self) -> f64 {
        let (parts, all_rows) = (self.sizes.len(), self.sizes.iter().sum::<u64>());
        let of_stratum = |at: usize| {
            let (rows, bins) = (&self.stratum_rows[at * parts..][..parts], self.live_bins_in(at));
            let j: f64 =
                rows.iter().zip(&self.fs[at * parts..]).map(|(&n, f)| f / (n + bins)).sum();
            2.0 * j * rows.iter().sum::<f64>() / all_rows.max(1) as f64
        };
        (0..self.strata.len()).map(of_stratum).sum()
    }

    fn live_bins_in(&self, stratum: usize) -> f64 {
        self.live.on_axis[self.strata[stratum].features.clone()].iter().product::<usize>().max(1)
            as f64
    }

    /// Adds a block of `rows` rows to the best part, and returns that.
    pub fn place(&mut self, block: Histogram, rows: u64) -> usize {
        self.enliven(block);
        self.counts.largest_block = self.counts.largest_block.max(rows);
        let part = self.choose(block, rows);
        self.commit(block, rows, part, 1);
        self.counts.blocks += 1;
        part
    }

    /// Adds a block's rows to a part, or with a `sign` of -1 takes them back.
    pub(super) fn shift(&mut self, block: Histogram, rows: u64, part: usize, sign: i64) {
        self.enliven(block);
        self.commit(block, rows, part, sign);
    }

    /// Counts blocks that come by [`shift`](Self::shift).
    pub(super) fn note_blocks(&mut self, blocks: u64, largest: u64) {
        self.counts.blocks += blocks;
        self.counts.largest_block = self.counts.largest_block.max(largest);
    }

    fn enliven(&mut self, block: Histogram) {
        for &(bin, _) in block.iter().filter(|&&(bin, _)| self.totals[bin] == 0) {
            self.live.add(&self.counts.grid, bin);
        }
    }

    fn choose(&mut self, block: Histogram, rows: u64) -> usize {
        let (parts, all, number) =
            (self.sizes.len(), self.sizes.iter().sum::<u64>() + rows, self.counts.blocks);
        match self.method {
            Method::RoundRobin if self.shares.are_equal() => {
                return (number % parts as u64) as usize;
            }
            Method::RoundRobin => {
                return least_by(0..parts, |part| self.shares.level(part, self.sizes[part], all));
            }
            _ => self.find_eligible(rows, all),
        }
        if let [only] = self.eligible[..] {
            return only;
        }
        if let (Method::Lottery, &[(bin, _), ..]) = (self.method, block) {
            let (held, mean) = (
                |part: usize| self.counts.rows[part][bin],
                (self.totals[bin] + 1) as f64 / parts as f64,
            );
            self.shares.keep_wanting(&mut self.eligible, held, mean);
            let wait =
                |part| -libm::log1p(-self.shares.draw(number, part)) / self.shares.scale(part);
            return least_by(self.eligible.iter().copied(), wait);
        }
        narrow(&mut self.eligible, |part| self.shares.draw(number, part) >= PASSED_OVER);
        self.costs.fill(0.0);
        // J ignores size, so it would let a part run ahead of its share in one bin.
        if self.method == Method::Load || !self.shares.are_equal() {
            self.add_loads(block);
        } else {
            let mut rest = block;
            while let Some(&(bin, _)) = rest.first() {
                let stratum = self.stratum_of[bin] as usize;
                let own;
                (own, rest) =
                    rest.split_at(rest.partition_point(|it| it.0 < self.strata[stratum].bins.end));
                self.add_changes_in_j(stratum, own, all);
            }
        }
        let best = self.eligible.iter().map(|&part| self.costs[part]).fold(f64::INFINITY, f64::min);
        let tied = self.eligible.iter().copied().filter(|&part| self.costs[part] <= best + TIE);
        least_by(tied, |part| self.shares.level(part, self.sizes[part], all))
    }

    /// For a block of so many `rows`, with which there are `all`.
    fn find_eligible(&mut self, rows: u64, all: u64) {
        let (sizes, largest) = (&self.sizes, self.counts.largest_block);
        self.eligible.clear();
        self.eligible.extend(0..sizes.len());
        match self.method {
            Method::Greedy | Method::Load => {}
            _ if self.shares.are_equal() => {
                let most = sizes.iter().min().copied().unwrap_or(0) + largest - rows;
                self.eligible.retain(|&part| sizes[part] <= most);
            }
            Method::Lottery => self.shares.keep_wanting(
                &mut self.eligible,
                |part| sizes[part],
                all as f64 / sizes.len() as f64,
            ),
            _ => self.shares.keep_near(&mut self.eligible, sizes, all, largest),
        }
    }

    fn add_loads(&mut self, block: Histogram) {
        for &(bin, rows) in block {
            let weight = rows as f64 / (self.totals[bin] + self.sizes.len() as u64 + rows) as f64;
            let added = if self.shares.are_equal() { 1.0 } else { rows as f64 / 2.0 };
            for (part, (cost, own)) in self.costs.iter_mut().zip(&self.counts.rows).enumerate() {
                *cost += weight * (own[bin] as f64 + added) / self.shares.scale(part);
            }
        }
    }

    fn add_changes_in_j(&mut self, stratum: usize, block: Histogram, all_rows: u64) {
        let (parts, bins) = (self.sizes.len(), self.live_bins_in(stratum));
        let (held, fs) =
            (&self.stratum_rows[stratum * parts..][..parts], &self.fs[stratum * parts..]);
        let added = block.iter().map(|&(_, rows)| rows).sum::<u64>() as f64;
        let weight = 2.0 * (held.iter().sum::<f64>() + added) / all_rows as f64;
        for (inverses, rows) in self.inverse_ns.iter_mut().zip(held) {
            *inverses = [1.0 / (rows + bins), 1.0 / (rows + bins + added)];
        }
        for &(bin, rows) in block {
            let (cells, rows) = (&self.cells[bin * parts..][..parts], rows as f64);
            let shares =
                cells.iter().zip(&self.inverse_ns).map(|(cell, [now, _])| cell.count * now);
            let (all_logs, all_shares) =
                (cells.iter().map(|cell| cell.log).sum(), shares.sum::<f64>());
            for &part in &self.eligible {
                let (cell, [now, after]) = (cells[part], self.inverse_ns[part]);
                let rise = cell.rise(rows);
                let in_f = cell.change_in_f(rows, rise, all_logs, parts);
                self.costs[part] +=
                    weight * (in_f * after - (all_shares - cell.count * now) * rise);
            }
        }
        for &part in &self.eligible {
            let [now, after] = self.inverse_ns[part];
            self.costs[part] += weight * fs[part] * (after - now);
        }
    }

    fn commit(&mut self, block: Histogram, rows: u64, part: usize, sign: i64) {
        let parts = self.sizes.len();
        self.sizes[part] = self.sizes[part].strict_add_signed(sign * rows as i64);
        for &(bin, rows) in block {
            let rows = sign * rows as i64;
            let held = self.counts.rows[part][bin].strict_add_signed(rows);
            let (cells, first) =
                (&mut self.cells[bin * parts..][..parts], self.stratum_of[bin] as usize * parts);
            let (old, new) = (cells[part], Cell::new(held));
            let (rise, all_logs) = (new.log - old.log, cells.iter().map(|cell| cell.log).sum());
            let own_f = self.fs[first + part] + old.change_in_f(rows as f64, rise, all_logs, parts);
            self.fs[first..].iter_mut().zip(&*cells).for_each(|(f, cell)| *f -= cell.count * rise);
            (self.fs[first + part], cells[part]) = (own_f, new);
            self.counts.rows[part][bin] = held;
            self.stratum_rows[first + part] += rows as f64;
            self.totals[bin] = self.totals[bin].strict_add_signed(rows);
        }
    }
}
