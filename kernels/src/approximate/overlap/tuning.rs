//! Chooses how many cells there are, and in how many each row must be to reach a recall.
//!
//! Costs are in pairs tried. They must not depend on threads, memory or processor,
//! since they settle the result.

use std::collections::HashMap;

use super::centers::{Centers, Labeller};
use crate::approximate::lengths::guessed_length;
use crate::approximate::survey::Sampled;
use crate::approximate::trials::{Recall, Recalls, Trial, Trials};
use crate::index::codes::MOST_RANKED;
use crate::metric::{Metric, normalize};
use crate::points::{Points, Stored};
use crate::random::hash;

const ROWS_PER_CENTER: u64 = 100;
/// With over so many centres for the root of the rows, labelling costs more than small cells save.
const CENTERS_PER_ROOT: u64 = 4;
/// Of all the centres together, which every partition holds in a few forms.
const MOST_VALUES: usize = 2 << 20;
const MOST_COPIES: usize = 32;
/// What a row costs beside its products: at all, and for each copy.
const COST_PER_ROW: f64 = 2000.0;
const COST_PER_COPY: f64 = 700.0;
/// A smaller group is one cell, and so searched exactly.
const LARGE_GROUP_ROWS: f64 = 4096.0;
/// The sample's recall must exceed the request by so many standard errors.
const CONFIDENCE: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub base_rows: u64,
    /// None in a self-join.
    pub query_rows: Option<u64>,
    pub dims: usize,
}

impl Sizes {
    pub fn centers(self) -> usize {
        let wanted =
            (self.base_rows / ROWS_PER_CENTER).min(CENTERS_PER_ROOT * self.base_rows.isqrt());
        (wanted as usize).min(MOST_RANKED).min(MOST_VALUES / self.dims).max(1)
    }

    /// Each product of a self-join serves two queries.
    fn pairs(self) -> f64 {
        self.base_rows as f64 * self.query_rows.map_or(self.base_rows, |rows| 2 * rows) as f64
    }

    /// With so many `copies`, where a query `meets` that share of the base.
    fn cost(self, copies: usize, meets: f64) -> f64 {
        let per_row = 2.0 * self.centers() as f64 + COST_PER_ROW + COST_PER_COPY * copies as f64;
        (self.base_rows + self.query_rows.unwrap_or(0)) as f64 * per_row
            + 1.5 * meets * self.pairs()
    }

    fn even_cost(self, copies: usize, share: f64) -> f64 {
        self.cost(copies, share * (copies * copies) as f64 / self.centers() as f64)
    }

    /// Whether any sample could speak against the exact join.
    pub fn may_pay(self) -> bool {
        self.even_cost(2, 1.0) < self.pairs()
    }

    /// Of these cells on usual data, or of trying all pairs, where a query's group has this `share` of the base.
    pub(in crate::approximate) fn usual_cost(self, share: f64) -> f64 {
        self.even_cost(6, share).min(self.cost(1, 0.0) + share * self.pairs())
    }
}

/// The hashes of the groups that are cut into cells, rising, as a `sample` of so many `rows` shows them.
pub fn large_groups(sample: &[Sampled], rows: u64) -> Vec<u64> {
    let mut hashes: Vec<_> = sample.iter().map(|row| row.group).collect();
    hashes.sort_unstable();
    let is_large = |group: &&[u64]| {
        (group.len() - 1) as f64 / sample.len() as f64 * rows as f64 >= LARGE_GROUP_ROWS
    };
    hashes.chunk_by(|a, b| a == b).filter(is_large).map(|group| group[0]).collect()
}

/// The fewest copies that reach `recall`, and the sample's recall with them. Gives none where the exact
/// join is faster. `queries` are those of the `trials`, and they and `base` are samples of the large groups.
pub fn tune(
    centers: &Centers,
    mut trials: Trials,
    [queries, base]: [&[Sampled]; 2],
    sizes: Sizes,
    recall: f64,
) -> Option<(usize, Recall)> {
    let (metric, dims) = (trials.seeking.metric, sizes.dims);
    trials.make_up_pairs(
        queries,
        || guessed_length(queries, base),
        |number, query, length| {
            let [from, to] = [0, 1]
                .map(|end| &base[hash(query.key, 2 * number + end) as usize % base.len()].point);
            step(
                metric,
                &query.point,
                from.iter().zip(to).map(|(from, to)| to - from).collect(),
                length,
            )
        },
    );
    let (labeller, most) = (Labeller::new(centers), MOST_COPIES.min(centers.points().len()));
    let label = |values: Vec<f64>| labeller.labels(Stored::Wide(Points::new(&values, dims)), most);
    let [real, made_up] = [&trials.real, &trials.made_up].map(|trials| {
        let labels = label(trials.iter().flat_map(Trial::values).copied().collect());
        let mut rows = labels.chunks(most);
        let least = |trial: &Trial| {
            let own = Vec::from_iter(rows.by_ref().take(trial.values().len() / dims));
            Vec::from_iter(own[1..].iter().map(|other| least_copies(own[0], other)))
        };
        Vec::from_iter(trials.iter().map(least))
    });
    let (copies, recalls) = (1..=most).find_map(|copies| {
        let outcome = |least: &Vec<usize>| {
            [least.iter().filter(|&&it| it <= copies).count(), least.len()].map(|it| it as f64)
        };
        let [real, made_up] =
            [&real, &made_up].map(|trials| Vec::from_iter(trials.iter().map(outcome)));
        let recalls = Recalls::of(&real, &made_up);
        // Even where none was missed, one more might have been.
        let is_assured = |it: Recall| {
            it.sought == 0.0 || it.ratio() - (CONFIDENCE * it.error).max(1.0 / it.sought) >= recall
        };
        recalls.all().into_iter().all(is_assured).then_some((copies, recalls))
    })?;

    let labels = label(base.iter().flat_map(|row| &row.point).copied().collect());
    let cells = base
        .iter()
        .zip(labels.chunks(most))
        .flat_map(|(row, labels)| labels[..copies].iter().map(|&label| (row.group, label)));
    let in_groups = share_of_pairs(base.iter().map(|row| (row.group, 0)), base.len());
    let pays = sizes.cost(copies, share_of_pairs(cells, base.len())) < in_groups * sizes.pairs();
    pays.then(|| (copies, trials.reported(recalls)))
}

/// A row at that `length` from a `point`. Two rows' difference is the `direction`, since one drawn
/// from all directions would hardly change which centres are nearest, and so flatter the recall.
fn step(metric: Metric, point: &[f64], mut direction: Vec<f64>, mut length: f64) -> Vec<f64> {
    if metric == Metric::Cosine {
        let along: f64 = direction.iter().zip(point).map(|(a, b)| a * b).sum();
        direction.iter_mut().zip(point).for_each(|(own, x)| *own -= along * x);
        length = libm::tan(2.0 * libm::asin((length / 2.0).min(0.7)));
    }
    normalize(&mut direction);
    let moved: Vec<_> = point.iter().zip(direction).map(|(x, step)| x + step * length).collect();
    metric.embed(&moved).unwrap_or(moved)
}

/// With how many copies two rows first share a cell.
fn least_copies(a: &[u16], b: &[u16]) -> usize {
    let shared = |(rank, label): (usize, &u16)| {
        Some(rank.max(b.iter().position(|other| other == label)?) + 1)
    };
    a.iter().enumerate().filter_map(shared).min().unwrap_or(usize::MAX)
}

/// How many cells two of so many `rows` share, on average.
fn share_of_pairs(copies: impl Iterator<Item = (u64, u16)>, rows: usize) -> f64 {
    let mut counts = HashMap::<_, usize>::new();
    copies.for_each(|cell| *counts.entry(cell).or_default() += 1);
    counts.values().map(|count| count * (count - 1)).sum::<usize>() as f64
        / (rows * (rows - 1)).max(1) as f64
}
