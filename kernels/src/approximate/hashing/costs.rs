//! Predicts a join's processor time, in nanoseconds.
//!
//! The constants are rough timings of each part. They must not depend on threads, memory or
//! processor, since they settle the result.

use super::evidence::Evidence;
use super::scheme::Method;
use crate::approximate::lengths::quantile;
use crate::approximate::overlap::Sizes;

/// About how many rows the exact join's index holds together.
const EXACT_BLOCK_ROWS: f64 = 256.0;

/// One table of a scheme.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub hashes: usize,
    pub probes: usize,
    pub width: f64,
}

impl Evidence {
    /// A query meets `visits` rows in each table, and `candidates` distinct ones in all.
    pub(super) fn hashing_cost(
        &self,
        method: Method,
        shape: Shape,
        tables: usize,
        [visits, candidates]: [f64; 2],
    ) -> f64 {
        let (dims, hashes, tables) = (self.center.len() as f64, shape.hashes as f64, tables as f64);
        let hashing = hashes * (2.0 + 0.03 * dims);
        let per_probe = if method == Method::Entropy { 30.0 + 3.0 * hashes } else { 35.0 };
        // Each table may put the row, and the query's pairs, in another shard.
        let copies = tables.sqrt();
        let per_row = tables * (hashing + 40.0) + copies * (40.0 + 4.0 * dims);
        let per_table = 3.0 * hashing + shape.probes as f64 * per_probe + 3.0 * visits;
        let per_query = tables * per_table
            + candidates * (10.0 + 0.4 * dims)
            + copies * (200.0 + 6.0 * dims + self.pairs_per_query * (150.0 + 1.2 * dims));
        self.base_rows * per_row + self.query_rows * per_query
    }

    /// Of the best way without hashing.
    pub(super) fn other_cost(&self) -> f64 {
        let (dims, rows) =
            (self.center.len(), self.others.iter().map(|(_, rows)| rows).sum::<f64>());
        let query_rows = (!self.trials.seeking.is_self_join).then_some(self.query_rows as u64);
        let pairs = Sizes { base_rows: self.base_rows as u64, query_rows, dims }
            .usual_cost(rows / self.base_rows);
        let measuring = self.query_rows * self.pairs_per_query * (100.0 + 0.5 * dims as f64);
        self.block_cost().min(pairs * (0.1 + 0.001 * dims as f64) + measuring)
    }

    /// The exact join passes over a block of rows only if it lies wholly beyond the neighbours.
    fn block_cost(&self) -> f64 {
        let (dims, rows) =
            (self.center.len() as f64, self.others.iter().map(|(_, rows)| rows).sum::<f64>());
        let length = |log: Option<f64>| log.map_or(0.0, libm::exp);
        let reach = length(quantile(&self.neighbors, 0.9))
            + length(quantile(&self.others, EXACT_BLOCK_ROWS / rows));
        let near =
            self.others.iter().filter(|(log, _)| libm::exp(*log) <= reach && log.is_finite());
        let scanned: f64 = near.map(|(_, rows)| rows).sum();
        let per_query =
            200.0 + scanned * (0.2 + 0.025 * dims) + self.pairs_per_query * (100.0 + 1.2 * dims);
        self.base_rows * (200.0 + 30.0 * dims) + self.query_rows * per_query
    }
}
