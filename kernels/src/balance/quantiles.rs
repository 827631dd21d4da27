//! Exact quantiles of values that many partitions hold, by a radix search: each round settles one more
//! byte of every quantile. Unlike a sample's, they depend on no id or order.

pub const ROUNDS: u32 = 8;
const DIGITS: usize = 256;

/// Integers in the order of finite values.
pub fn key_of(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

pub fn value_of(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// Drops the keys that start with none of the sorted `prefixes`, and counts the others' next bytes.
pub fn narrow(keys: &mut Vec<u64>, prefixes: &[u64], round: u32, counts: &mut Vec<u64>) {
    counts.resize(prefixes.len() * DIGITS, 0);
    keys.retain(|key| {
        let known = key >> (8 * (ROUNDS - 1 - round));
        let at = prefixes.binary_search(&(known >> 8));
        at.map(|at| counts[at * DIGITS + known as usize % DIGITS] += 1).is_ok()
    });
}

pub struct Search {
    bins: u64,
    values: u64,
    quantiles: Vec<Quantile>,
}

/// The `count` values that start with `prefix`, above `below` others.
struct Quantile {
    prefix: u64,
    below: u64,
    count: u64,
}

impl Search {
    pub fn new(bins: usize) -> Self {
        let quantiles = (1..bins).map(|_| Quantile { prefix: 0, below: 0, count: 0 }).collect();
        Self { bins: bins as u64, values: 0, quantiles }
    }

    pub fn prefixes(&self) -> Vec<u64> {
        let mut prefixes: Vec<_> = self.quantiles.iter().map(|it| it.prefix).collect();
        prefixes.dedup();
        prefixes
    }

    /// Takes the sum of all partitions' counts for a round.
    pub fn advance(&mut self, counts: &[u64]) {
        let prefixes = self.prefixes();
        self.values = self.values.max(counts.iter().sum());
        if self.values == 0 {
            self.quantiles.clear();
        }
        for (number, quantile) in (1u64..).zip(&mut self.quantiles) {
            let rank =
                (u128::from(number) * u128::from(self.values) / u128::from(self.bins)) as u64;
            let own = &counts[prefixes.partition_point(|&it| it < quantile.prefix) * DIGITS..];
            let mut digit = 0;
            while digit + 1 < DIGITS && quantile.below + own[digit] <= rank {
                quantile.below += own[digit];
                digit += 1;
            }
            (quantile.prefix, quantile.count) = (quantile.prefix << 8 | digit as u64, own[digit]);
        }
    }

    /// A repeated value that fills a bin gets one to itself, so a rare value beside it is not lost.
    pub fn edges(&self) -> Vec<f64> {
        let mut edges = Vec::new();
        for &Quantile { prefix, below, count } in &self.quantiles {
            let fills_a_bin = count > 1 && count >= self.values.div_ceil(self.bins);
            edges.extend((below > 0).then(|| value_of(prefix)));
            edges.extend(
                (fills_a_bin && below + count < self.values)
                    .then(|| value_of(prefix).next_up() + 0.0),
            );
        }
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        edges
    }
}
