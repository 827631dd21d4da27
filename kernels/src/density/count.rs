//! Counts the rows within a distance, no further than it must.

use crate::index::{Base, Index, Queries};
use crate::points::Points;

/// Bounds the lists of one search.
const PAIRS_AT_ONCE: usize = 16 << 10;

impl Index {
    /// Takes the weights of the rows within `eps` off what each query is `lacking`, down to 0.
    /// A row of the index counts itself. Returns the number of distances computed.
    pub fn count(
        &self,
        base: Base,
        weights: &[u32],
        queries: Queries,
        eps: f64,
        lacking: &mut [u32],
    ) -> u64 {
        if let Some(tree) = self.kd_tree() {
            return tree.with_view(base, |tree| tree.count(weights, queries, eps, lacking));
        }
        let mut unfinished: Vec<_> =
            (0..lacking.len() as u32).filter(|&query| lacking[query as usize] > 0).collect();
        let mean_weight =
            weights.iter().map(|&it| u64::from(it)).sum::<u64>() / weights.len().max(1) as u64;
        let most = lacking.iter().copied().max().unwrap_or(0).max(1);
        let (mut k, mut computed) = (u64::from(most).div_ceil(mean_weight.max(1)) as usize, 0);
        while !unfinished.is_empty() {
            k = k.min(weights.len()).max(1);
            for asking in std::mem::take(&mut unfinished).chunks(PAIRS_AT_ONCE.div_ceil(k)) {
                let values = queries.points.take(asking);
                let own_row = |at: usize| Some(queries.first_own_row? + asking[at] as usize);
                let found = self.nearest_within(
                    base,
                    Points::new(&values, base.rows.dims()),
                    own_row,
                    (k, eps),
                );
                for (&query, list) in asking.iter().zip(found.lists()) {
                    let (lacking, rows) = (&mut lacking[query as usize], &found.rows[list]);
                    match rows
                        .iter()
                        .fold(*lacking, |rest, &row| rest.saturating_sub(weights[row as usize]))
                    {
                        // Its rows were light, and there may be more.
                        1.. if rows.len() == k && k < weights.len() => unfinished.push(query),
                        rest => *lacking = rest,
                    }
                }
                computed += found.distances_computed;
            }
            k *= 4;
        }
        computed
    }
}
