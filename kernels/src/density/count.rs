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
        let unfinished: Vec<_> =
            (0..lacking.len() as u32).filter(|&query| lacking[query as usize] > 0).collect();
        let (k, mut computed) = (lacking.iter().copied().max().unwrap_or(0).max(1) as usize, 0);
        for asking in unfinished.chunks(PAIRS_AT_ONCE.div_ceil(k)) {
            let values = queries.points.take(asking);
            let own_row = |at: usize| Some(queries.first_own_row? + asking[at] as usize);
            let found = self.nearest_within(
                base,
                Points::new(&values, base.rows.dims()),
                own_row,
                (k, eps),
            );
            for (&query, list) in asking.iter().zip(found.lists()) {
                let lacking = &mut lacking[query as usize];
                *lacking = found.rows[list]
                    .iter()
                    .fold(*lacking, |rest, &row| rest.saturating_sub(weights[row as usize]));
            }
            computed += found.distances_computed;
        }
        computed
    }
}
