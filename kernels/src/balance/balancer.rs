//! Chooses each block's part by the incremental form of J.
//!
//! In one stratum of M parts, let c be a bin's rows plus one, n their sum over a part, and L a bin's
//! sum of ln c over the parts. Then J = 2 Σ F/n, where a part's F = Σ c (M ln c − L).

use serde::{Deserialize, Serialize};

use super::Counts;
use super::counts::LiveBins;
use super::grid::Stratum;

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
}

/// A block's `(bin, rows)`, in the order of the bins.
type Histogram<'a> = &'a [(usize, u64)];

pub struct Balancer {
    counts: Counts,
    method: Method,
    sizes: Vec<u64>,
    live: LiveBins,
    strata: Vec<Stratum>,
    /// By bin.
    stratum_of: Vec<u32>,
    totals: Vec<u64>,
    /// ln c, by bin and then part.
    logs: Vec<f64>,
    /// The rows and F, by stratum and then part.
    stratum_rows: Vec<u64>,
    fs: Vec<f64>,
    /// By part. Kept to spare each block their allocation.
    eligible: Vec<usize>,
    costs: Vec<f64>,
    inverse_ns: Vec<f64>,
}

fn ln_count(rows: u64) -> f64 {
    if rows == 0 { 0.0 } else { libm::log((rows + 1) as f64) }
}

impl Balancer {
    pub fn new(counts: Counts, method: Method) -> Self {
        let (parts, bins) = (counts.rows.len(), counts.grid.bins());
        let strata: Vec<_> = counts.grid.strata().collect();
        let stratum_of: Vec<_> =
            (0..).zip(&strata).flat_map(|(at, it)| it.bins.clone().map(move |_| at)).collect();
        let totals: Vec<_> = (0..bins).map(|bin| counts.total(bin)).collect();
        let (mut logs, mut fs) = (vec![0.0; bins * parts], vec![0.0; strata.len() * parts]);
        let mut stratum_rows = vec![0; fs.len()];
        for bin in (0..bins).filter(|&bin| totals[bin] > 0) {
            let (logs, first) =
                (&mut logs[bin * parts..][..parts], stratum_of[bin] as usize * parts);
            logs.iter_mut().zip(&counts.rows).for_each(|(log, own)| *log = ln_count(own[bin]));
            let all: f64 = logs.iter().sum();
            for (part, own) in counts.rows.iter().enumerate() {
                stratum_rows[first + part] += own[bin];
                fs[first + part] += (own[bin] + 1) as f64 * (parts as f64 * logs[part] - all);
            }
        }
        let (sizes, live, costs) = (counts.sizes(), counts.live(), vec![0.0; parts]);
        let (eligible, inverse_ns) = (Vec::new(), costs.clone());
        Self {
            counts,
            method,
            sizes,
            live,
            strata,
            stratum_of,
            totals,
            logs,
            stratum_rows,
            fs,
            eligible,
            costs,
            inverse_ns,
        }
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    pub fn into_counts(self) -> Counts {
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
                rows.iter().zip(&self.fs[at * parts..]).map(|(&n, f)| f / (n as f64 + bins)).sum();
            2.0 * j * rows.iter().sum::<u64>() as f64 / all_rows.max(1) as f64
        };
        (0..self.strata.len()).map(of_stratum).sum()
    }

    fn live_bins_in(&self, stratum: usize) -> f64 {
        self.live.on_axis[self.strata[stratum].features.clone()].iter().product::<usize>().max(1)
            as f64
    }

    /// Adds a block of `rows` rows to the best part, and returns that.
    pub fn place(&mut self, block: Histogram, rows: u64) -> usize {
        for &(bin, _) in block.iter().filter(|&&(bin, _)| self.totals[bin] == 0) {
            self.live.add(&self.counts.grid, bin);
        }
        self.counts.largest_block = self.counts.largest_block.max(rows);
        let part = self.choose(block, rows);
        self.commit(block, part);
        self.sizes[part] += rows;
        self.counts.blocks += 1;
        part
    }

    fn choose(&mut self, block: Histogram, rows: u64) -> usize {
        let (parts, least) = (self.sizes.len(), self.sizes.iter().min().copied().unwrap_or(0));
        let most = match self.method {
            Method::RoundRobin => return (self.counts.blocks % parts as u64) as usize,
            Method::Guarded => least + self.counts.largest_block - rows,
            Method::Greedy | Method::Load => u64::MAX,
        };
        self.eligible.clear();
        self.eligible.extend((0..parts).filter(|&part| self.sizes[part] <= most));
        if let [only] = self.eligible[..] {
            return only;
        }
        self.costs.fill(0.0);
        if self.method == Method::Load {
            self.add_loads(block);
        } else {
            let (all_rows, mut rest) = (self.sizes.iter().sum::<u64>() + rows, block);
            while let Some(&(bin, _)) = rest.first() {
                let stratum = self.stratum_of[bin] as usize;
                let own;
                (own, rest) =
                    rest.split_at(rest.partition_point(|it| it.0 < self.strata[stratum].bins.end));
                self.add_changes_in_j(stratum, own, all_rows);
            }
        }
        let best = self.eligible.iter().map(|&part| self.costs[part]).fold(f64::INFINITY, f64::min);
        let tied = self.eligible.iter().copied().filter(|&part| self.costs[part] <= best + TIE);
        tied.min_by_key(|&part| self.sizes[part]).unwrap_or(0)
    }

    fn add_loads(&mut self, block: Histogram) {
        for &(bin, rows) in block {
            let weight = rows as f64 / (self.totals[bin] + self.sizes.len() as u64 + rows) as f64;
            for (cost, own) in self.costs.iter_mut().zip(&self.counts.rows) {
                *cost += weight * (own[bin] + 1) as f64;
            }
        }
    }

    fn add_changes_in_j(&mut self, stratum: usize, block: Histogram, all_rows: u64) {
        let (parts, bins) = (self.sizes.len(), self.live_bins_in(stratum));
        let (held, fs) =
            (&self.stratum_rows[stratum * parts..][..parts], &self.fs[stratum * parts..]);
        let added: u64 = block.iter().map(|(_, rows)| rows).sum();
        let weight = 2.0 * (held.iter().sum::<u64>() + added) as f64 / all_rows as f64;
        self.inverse_ns
            .iter_mut()
            .zip(held)
            .for_each(|(inverse, &n)| *inverse = 1.0 / (n as f64 + bins));
        let inverse_after = |part: usize| 1.0 / ((held[part] + added) as f64 + bins);
        for &(bin, rows) in block {
            let (logs, count) =
                (&self.logs[bin * parts..][..parts], |part: usize| self.counts.rows[part][bin]);
            let share = |part: usize| (count(part) + 1) as f64 * self.inverse_ns[part];
            let (all_logs, all_shares) =
                (logs.iter().sum::<f64>(), (0..parts).map(share).sum::<f64>());
            for &part in &self.eligible {
                let rise = ln_count(count(part) + rows) - logs[part];
                let in_f = change_in_f(
                    count(part),
                    rows,
                    rise,
                    parts as f64 * logs[part] - all_logs,
                    parts,
                );
                self.costs[part] +=
                    weight * (in_f * inverse_after(part) - (all_shares - share(part)) * rise);
            }
        }
        for &part in &self.eligible {
            self.costs[part] += weight * fs[part] * (inverse_after(part) - self.inverse_ns[part]);
        }
    }

    fn commit(&mut self, block: Histogram, part: usize) {
        let parts = self.sizes.len();
        for &(bin, rows) in block {
            let (logs, first) =
                (&mut self.logs[bin * parts..][..parts], self.stratum_of[bin] as usize * parts);
            let held = self.counts.rows[part][bin];
            let (log, excess) =
                (ln_count(held + rows), parts as f64 * logs[part] - logs.iter().sum::<f64>());
            let rise = log - logs[part];
            let own_f = self.fs[first + part] + change_in_f(held, rows, rise, excess, parts);
            for (f, other) in self.fs[first..].iter_mut().zip(&self.counts.rows) {
                *f -= (other[bin] + 1) as f64 * rise;
            }
            (self.fs[first + part], logs[part]) = (own_f, log);
            self.counts.rows[part][bin] += rows;
            self.stratum_rows[first + part] += rows;
            self.totals[bin] += rows;
        }
    }
}

/// For a bin that `held` rows, whose ln c goes up by `rise`, and whose M ln c − L was `excess`.
fn change_in_f(held: u64, added: u64, rise: f64, excess: f64, parts: usize) -> f64 {
    added as f64 * excess + (held + added + 1) as f64 * (parts - 1) as f64 * rise
}
