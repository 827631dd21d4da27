//! The units in which a mixture sees its features, so that neither its start nor its prior depends
//! on those of the input.

use serde::{Deserialize, Serialize};

use super::clusters::Cluster;
use super::gaussians::add_variances;
use super::mixture::Dirichlet;
use super::redundancy::{ClusterSample, row_weight};
use super::spread::spread_of;
use crate::clustering::k_means::{Candidates, Draw, KMeansWork, WarmWork};
use crate::clustering::protocol::{
    Chunk, Covariance, Method, Model, Pick, Setup, SumChunk, Sums, Task, Work,
};
use crate::metric::MAX_MAGNITUDE;
use crate::points::{Matrix, Points};
use crate::random::hash;

const SAMPLED_VALUES: usize = 256 << 10;
const SAMPLED_ROWS: [usize; 2] = [128, 1024];
/// Differences below this share of a feature's magnitude are rounding.
const ROUNDING_SHARE: f64 = 1e-13;
/// A value is taken as known to this share of the step to the next. Otherwise a feature that is
/// constant within clusters would favour ever larger ones, whose variance in it is ever less.
const BLUR: f64 = 0.1;
/// These keep a variance finite and positive in the input's own units.
const LEAST_UNIT: f64 = 1e-100;
const VARIANCES: [f64; 2] = [1e-290, 1e302];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Units {
    /// These two are by feature.
    origins: Vec<f64>,
    lengths: Vec<f64>,
    /// For each feature: the variance of a single value, in its unit.
    blurs: Vec<f64>,
    /// How much of a row each counts for.
    row_weight: f64,
}

/// The passes that find them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Gauging {
    Sampling,
    /// Some feature is constant in this sample, but other rows may differ in it.
    Checking(Matrix),
}

impl Gauging {
    /// None for round clusters, which say that all features have one unit.
    pub fn of(task: &Task) -> Option<Self> {
        let Method::Dirichlet { covariance, .. } = task.settings.method else { return None };
        (covariance != Covariance::Spherical).then_some(Self::Sampling)
    }

    pub fn work(&self, task: &Task) -> WarmWork<Differences> {
        match self {
            Self::Sampling => {
                let none = Candidates { rows: task.no_rows(), known: 0 };
                let draw = Draw::Random { count: sample_size(task), seed: task.settings.seed };
                WarmWork::Start(KMeansWork::Draw(none, draw))
            }
            Self::Checking(sample) => WarmWork::Own(Differences(sample.view().values(0).to_vec())),
        }
    }

    pub fn absorb(&mut self, task: &Task, sums: Sums, cluster: ClusterSample) -> Option<Units> {
        if let Self::Checking(sample) = self {
            return Some(Units::new(task, sample.view().dense(), &sums.into_totals(), cluster));
        }
        let (mut sample, picks) = (task.no_rows(), sums.into_picks());
        as_copies(&picks, sample_size(task))
            .into_iter()
            .for_each(|pick| sample.extend(pick.row.view()));
        let rows = sample.view().dense();
        let varies = |axis: usize| rows.rows().any(|row| row[axis] != rows.row(0)[axis]);
        if (0..task.dims).all(varies) {
            return Some(Units::new(task, rows, &[], cluster));
        }
        *self = Self::Checking(sample);
        None
    }
}

fn sample_size(task: &Task) -> usize {
    (SAMPLED_VALUES / task.dims).clamp(SAMPLED_ROWS[0], SAMPLED_ROWS[1])
}

/// A draw of fewer than `size` rows took them all, whatever their weights, so each is repeated by its own.
fn as_copies(picks: &[Pick], size: usize) -> Vec<&Pick> {
    if picks.len() == size || picks.iter().all(|pick| pick.weight == 1.0) {
        return picks.iter().collect();
    }
    let total: f64 = picks.iter().map(|pick| pick.weight).sum();
    let (count, mut below, mut copies) =
        (total.round().clamp(picks.len() as f64, size as f64), 0.0, Vec::new());
    for pick in picks {
        below += pick.weight;
        let places = copies.len()..(below / total * count).round() as usize;
        copies.extend(places.map(|place| (hash(0, place as u64), pick)));
    }
    copies.sort_unstable_by_key(|&(order, _)| order);
    copies.into_iter().map(|(_, pick)| pick).collect()
}

/// The [`differences`] from this row.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Differences(Vec<f64>);

impl Work for Differences {
    fn ready(&self, _: Setup) -> SumChunk<'_> {
        Box::new(|chunk| Sums::Totals(differences(&chunk, &self.0)))
    }
}

/// For each feature, how many rows differ from `origin` in it, and by how much in all.
fn differences(chunk: &Chunk, origin: &[f64]) -> Vec<f64> {
    let mut sums = vec![[0.0; 2]; origin.len()];
    for (at, row) in chunk.rows.dense().rows().enumerate() {
        let weight = chunk.weight(at);
        for (([count, total], x), origin) in sums.iter_mut().zip(row).zip(origin) {
            (*count, *total) =
                (*count + weight * f64::from(x != origin), *total + weight * (x - origin).abs());
        }
    }
    sums.into_flattened()
}

impl Units {
    /// `differences` are from the sample's first row, and needed where it has a constant feature.
    fn new(task: &Task, sample: Points, differences: &[f64], cluster: ClusterSample) -> Self {
        let gauge = |axis: usize| {
            let mut values: Vec<_> = sample.rows().map(|row| row[axis]).collect();
            values.sort_unstable_by(f64::total_cmp);
            let median = values[values.len() / 2];
            let magnitude = median.abs();
            let [spread, step] = spread_of(&values).unwrap_or_else(|| {
                [match differences.as_chunks().0[axis] {
                    [0.0, _] if magnitude == 0.0 => 1.0,
                    [0.0, _] => magnitude,
                    [count, total] => total / count,
                }; 2]
            });
            let least = LEAST_UNIT.max(ROUNDING_SHARE * magnitude);
            let blur = BLUR * step.max(least) / spread.max(least);
            (median, spread.max(least), blur * blur)
        };
        let (origins, lengths, blurs) = (0..task.dims).map(gauge).collect();
        let mut units = Self { origins, lengths, blurs, row_weight: 1.0 };
        if let Method::Dirichlet { covariance: Covariance::Diagonal, .. } = task.settings.method {
            units.row_weight = row_weight(task, units.apply(sample).view().dense(), cluster);
        }
        units
    }

    pub fn apply(&self, rows: Points) -> Matrix {
        let (mut values, dims) = (rows.values().to_vec(), self.lengths.len());
        for row in values.chunks_exact_mut(dims) {
            for ((x, origin), length) in row.iter_mut().zip(&self.origins).zip(&self.lengths) {
                *x = ((*x - origin) / length).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            }
        }
        Matrix::Dense { values, dims }
    }

    /// Blurs and weighs the sums of the `mixture`'s E step. Those of its start stay as they are.
    pub fn temper(&self, mixture: &Dirichlet<Cluster>, sums: &mut Sums) {
        if let Sums::Totals(totals) = sums {
            let is_full = mixture.prior.covariance == Covariance::Full;
            add_variances(totals, mixture.clusters.len(), is_full, &self.blurs);
            totals.iter_mut().for_each(|total| *total *= self.row_weight);
        }
    }

    /// A model and its cost in the task's units, from those that `fitted` gives in these.
    pub fn restore(&self, task: &Task, fitted: impl Fn(&Task) -> (Model, f64)) -> (Model, f64) {
        let (Model { mut centers, weights, mut covariances, .. }, cost) =
            fitted(&Task { scaling: None, ..task.clone() });
        for at in 0..centers.len() {
            let center = centers.values_mut(at).iter_mut().zip(&self.origins).zip(&self.lengths);
            center.for_each(|((x, origin), length)| *x = *x * length + origin);
        }
        let (dims, values) = (task.dims, covariances.len() / centers.len());
        for (at, value) in (0..values).cycle().zip(&mut covariances) {
            let (i, j) = if values == dims { (at, at) } else { (at / dims, at % dims) };
            let least = if i == j { VARIANCES[0] } else { -VARIANCES[1] };
            *value = (*value * (self.lengths[i] * self.lengths[j])).clamp(least, VARIANCES[1]);
        }
        let log_volume: f64 = self.lengths.iter().copied().map(libm::log).sum();
        let cost = cost / self.row_weight + task.weight * log_volume;
        (Model { weights, covariances, ..Model::new(task, centers) }, cost)
    }
}
