//! How many of its nearest rows each owner gives to a federated query, from the density of its
//! rows around the query. Weights are integers, since they are added under masks.

/// The fixed-point 1.
const UNIT: f64 = (1u64 << 44) as f64;
/// The weight of rows that take up no volume.
pub const MAX_WEIGHT: u128 = 1 << 88;

/// The frontier is an estimate, so an owner's last row counts as beyond it only past this factor.
const SLACK: f64 = 2.0;

/// The power that turns a radius into a volume. Above 8 features, rows fill fewer dimensions.
pub fn default_exponent(dims: usize) -> f64 {
    dims.min(8).max(dims / 2) as f64
}

/// An owner's terms of the two sums that give [`scale`].
pub fn scale_terms(distances: &[f64]) -> [i128; 2] {
    match distances.last() {
        Some(&radius) if radius > 0.0 => [(4.0 * libm::log2(radius)).round() as i128, 1],
        _ => [0, 0],
    }
}

/// A typical owner's radius, which keeps the weights within their range.
pub fn scale([quarter_logs, owners]: [i128; 2]) -> f64 {
    libm::exp2(quarter_logs as f64 / (4.0 * owners.max(1) as f64))
}

/// The rows that each round hands out.
pub struct Budgets {
    k: usize,
    rounds: usize,
    round: usize,
}

impl Budgets {
    pub fn new(k: usize, rounds: usize) -> Self {
        Self { k, rounds, round: 0 }
    }

    /// None once k rows are `taken`. Rounds go on past the last while short owners leave a gap.
    pub fn next(&mut self, taken: usize) -> Option<usize> {
        while taken < self.k {
            self.round += 1;
            let due = (self.k * self.round).div_ceil(self.rounds).min(self.k);
            if due > taken {
                return Some(due - taken);
            }
        }
        None
    }
}

/// One owner's side of the rounds.
pub struct Contribution {
    /// Of the ball out to each of its nearest rows.
    volumes: Vec<f64>,
    taken: usize,
    /// The volume that all owners' rounds have covered. Without it, a distant owner that has won
    /// one row shows a thin shell, and takes the later rounds.
    frontier: f64,
}

impl Contribution {
    /// `distances` are in rising order.
    pub fn new(distances: &[f64], scale: f64, exponent: f64) -> Self {
        let volumes = distances.iter().map(|radius| libm::pow(radius / scale, exponent));
        Self { volumes: volumes.collect(), taken: 0, frontier: 0.0 }
    }

    pub fn taken(&self) -> usize {
        self.taken
    }

    /// The density of the shell that holds its next `budget` rows; 0 only if it has none left.
    pub fn weight(&self, budget: usize) -> u128 {
        let rows = budget.min(self.volumes.len() - self.taken);
        if rows == 0 {
            return 0;
        }
        let inner =
            self.volumes[..self.taken].last().map_or(0.0, |last| last.min(SLACK * self.frontier));
        let shell = self.volumes[self.taken + rows - 1] - inner;
        if shell <= 0.0 {
            return MAX_WEIGHT;
        }
        (UNIT * (rows as f64 / budget as f64 / shell).clamp(1.0 / UNIT, UNIT)).round() as u128
    }

    /// Takes its share of `budget`, given the `total` weight, and returns the next owner's carry.
    /// From any first carry below `total`, the shares add up to `budget`.
    pub fn take(&mut self, budget: usize, total: u128, carry: u128) -> u128 {
        let claim = carry + budget as u128 * self.weight(budget);
        self.taken = (self.taken + (claim / total) as usize).min(self.volumes.len());
        self.frontier += UNIT / total as f64;
        claim % total
    }
}
