//! What the samples say of a join: how far its neighbours and its other rows lie.

use crate::approximate::lengths::{Spread, guessed_length, others, spread};
use crate::approximate::survey::Sampled;
use crate::approximate::trials::Trials;
use crate::index::codes::center_of;
use crate::metric::normalize;
use crate::random::{Draws, hash};

const FOR_MADE_UP_PAIRS: u64 = 3;

pub struct Evidence {
    pub(super) trials: Trials,
    pub(super) center: Vec<f64>,
    /// Those that are the hardest to find. The weights sum to 1, and each query's to as much.
    pub(super) neighbors: Spread,
    /// The weights are rows for each query.
    pub(super) others: Spread,
    pub(super) pairs_per_query: f64,
    pub(super) base_rows: f64,
    pub(super) query_rows: f64,
}

impl Evidence {
    /// `queries` and `base` are samples, and neither is empty.
    pub fn new(mut trials: Trials, queries: &[Sampled], base: &[Sampled], base_rows: u64) -> Self {
        let center = center_of(queries.iter().map(|query| &query.point[..]));
        let others = others(queries, base, base_rows);
        trials.make_up_pairs(
            queries,
            || guessed_length(queries, base),
            |number, query, length| {
                let mut direction = Draws::new(0, FOR_MADE_UP_PAIRS, hash(query.key, number))
                    .normal_vector(center.len());
                normalize(&mut direction);
                query.point.iter().zip(direction).map(|(x, step)| x + step * length).collect()
            },
        );
        let hardest = if trials.made_up.is_empty() { &trials.real } else { &trials.made_up };
        let neighbors = spread(hardest.iter().flat_map(|trial| {
            let squares = trial.squares(center.len());
            let weight = 1.0 / (squares.len() * hardest.len()) as f64;
            squares.map(move |square| (square, weight))
        }));
        Self {
            center,
            neighbors,
            others,
            pairs_per_query: trials.pairs_per_query(),
            base_rows: base_rows as f64,
            query_rows: trials.query_rows as f64,
            trials,
        }
    }
}
