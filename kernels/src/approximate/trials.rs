//! The pairs on which a scheme is tried, and its recall of them.
//!
//! Any scheme finds a query's copies, so they count for nothing here.

use super::survey::{Nearby, Sampled, Seeking};
use crate::metric::{MAX_MAGNITUDE, squared_distance};

/// Fewer queries that have a neighbour do not speak for the rest.
const LEAST_MATCHED: usize = 128;
/// Sampling gives up after so many queries.
const MOST_SAMPLED: u64 = 2048;
/// `max_distance` matters beside k once it cuts short the lists of one query in so many.
const RARELY: u64 = 100;
const MADE_UP_PAIRS: usize = 256;

/// A query and at least one neighbour, which follow it.
pub(super) struct Trial(Vec<f64>);

impl Trial {
    pub fn values(&self) -> &[f64] {
        &self.0
    }

    pub fn squares(&self, dims: usize) -> impl ExactSizeIterator<Item = f64> {
        let (query, neighbors) = self.0.split_at(dims);
        neighbors.chunks(dims).map(move |point| squared_distance(query, point))
    }
}

/// How much of what a sample sought a scheme finds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recall {
    pub found: f64,
    pub sought: f64,
    /// The standard error of their ratio.
    pub(super) error: f64,
}

impl Recall {
    /// From what each query found and sought, since one query's pairs rise and fall together.
    fn of(outcomes: impl Iterator<Item = [f64; 2]> + Clone) -> Self {
        let [found, sought] = [0, 1].map(|at| outcomes.clone().map(|outcome| outcome[at]).sum());
        let recall = Self { found, sought, error: 0.0 };
        let squares = outcomes.map(|[found, sought]| (found - recall.ratio() * sought).powi(2));
        Self { error: squares.sum::<f64>().sqrt() / sought.max(1.0), ..recall }
    }

    pub fn ratio(self) -> f64 {
        if self.sought > 0.0 { self.found / self.sought } else { 1.0 }
    }
}

/// Each must reach the recall.
#[derive(Clone, Copy)]
pub(super) struct Recalls {
    pub by_query: Recall,
    pub by_pair: Recall,
    pub made_up: Recall,
}

impl Recalls {
    /// From what each trial found and sought.
    pub fn of(real: &[[f64; 2]], made_up: &[[f64; 2]]) -> Self {
        Self {
            by_query: Recall::of(real.iter().map(|[found, sought]| [found / sought, 1.0])),
            by_pair: Recall::of(real.iter().copied()),
            made_up: Recall::of(made_up.iter().copied()),
        }
    }

    pub fn all(self) -> [Recall; 3] {
        [self.by_query, self.by_pair, self.made_up]
    }
}

pub struct Trials {
    pub(super) seeking: Seeking,
    pub(super) query_rows: u64,
    sampled: u64,
    /// Those of them that have fewer than k neighbours.
    short: u64,
    /// About how many the sampled queries have, copies included.
    pairs: f64,
    pub(super) real: Vec<Trial>,
    pub(super) made_up: Vec<Trial>,
}

impl Trials {
    pub fn new(seeking: Seeking, query_rows: u64) -> Self {
        let (real, made_up) = (Vec::new(), Vec::new());
        Self { seeking, query_rows, sampled: 0, short: 0, pairs: 0.0, real, made_up }
    }

    /// Takes further `queries`, and what a survey found for each.
    pub fn add(&mut self, queries: &[Sampled], nearby: Vec<Nearby>) {
        self.sampled += queries.len() as u64;
        for (query, Nearby { kept, count }) in queries.iter().zip(nearby) {
            let share = self.seeking.share(query.point.len());
            self.short += u64::from(kept.len() < self.seeking.kept(query.point.len()));
            self.pairs += (kept.len() as f64 / share).max(count as f64);
            let others = kept.iter().map(|neighbor| &neighbor.point).filter(|point| {
                !self.seeking.is_copy(self.seeking.metric.distance(&query.point, point))
            });
            let points: Vec<_> = query.point.iter().chain(others.flatten()).copied().collect();
            if points.len() > query.point.len() {
                self.real.push(Trial(points));
            }
        }
    }

    fn speak_for_all(&self) -> bool {
        self.real.len() >= LEAST_MATCHED
            || (self.sampled >= self.query_rows && !self.real.is_empty())
    }

    /// Whether another sample is worth its pass. With a `max_distance`, made-up pairs serve as well.
    pub fn want_more(&self) -> bool {
        !self.speak_for_all()
            && self.seeking.max_distance.is_infinite()
            && self.sampled < self.query_rows.min(MOST_SAMPLED)
    }

    pub(super) fn pairs_per_query(&self) -> f64 {
        self.pairs / self.sampled as f64
    }

    /// Makes up pairs of the greatest length that may be sought, unless the real ones tell what is.
    /// Nearer pairs are likelier to be found, so the recall then holds for any part of the result.
    /// `guess` gives a length for a join that sets no limit, and `neighbor` a numbered pair's other row.
    pub(super) fn make_up_pairs(
        &mut self,
        queries: &[Sampled],
        guess: impl FnOnce() -> f64,
        neighbor: impl Fn(u64, &Sampled, f64) -> Vec<f64>,
    ) {
        let Seeking { metric, k, max_distance, .. } = self.seeking;
        let is_cut =
            k.is_none() || (max_distance.is_finite() && self.short * RARELY > self.sampled);
        if !is_cut && self.speak_for_all() {
            return;
        }
        let dims = queries[0].point.len();
        let length = if max_distance.is_finite() {
            metric.reach(max_distance)
        } else {
            self.real
                .iter()
                .flat_map(|trial| trial.squares(dims))
                .map(f64::sqrt)
                .fold(guess(), f64::max)
        };
        let pair = |(number, query): (u64, &Sampled)| {
            Trial(
                [query.point.clone(), neighbor(number, query, length.min(MAX_MAGNITUDE))].concat(),
            )
        };
        self.made_up = (0..).zip(queries.iter().cycle()).take(MADE_UP_PAIRS).map(pair).collect();
    }

    /// The one that the user is told.
    pub(super) fn reported(&self, Recalls { by_query, made_up, .. }: Recalls) -> Recall {
        let is_lower = made_up.ratio() <= by_query.ratio();
        if is_lower && !self.speak_for_all() { made_up } else { by_query }
    }
}
