//! What a fit finds, in the terms of a model table.

use serde::{Deserialize, Serialize};

use super::task::{Method, Task};
use crate::metric::{Metric, normalize, sphere};
use crate::points::{Matrix, Points, ZScores};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub method: Method,
    pub metric: Metric,
    pub scaling: Option<ZScores>,
    /// In the features' own units, even with a scaling, and under haversine a longitude and a latitude.
    /// Topics are dense, and each sums to 1.
    pub centers: Matrix,
    /// Only a mixture has these two.
    pub weights: Vec<f64>,
    pub covariances: Vec<f64>,
}

impl Model {
    /// `centers` are embedded.
    pub(crate) fn new(task: &Task, mut centers: Matrix) -> Self {
        if let Some(scaling) = &task.scaling {
            (0..centers.len()).for_each(|at| scaling.undo(centers.values_mut(at)));
        }
        if task.settings.metric == Metric::Haversine {
            let directions = centers.view().dense().values().as_chunks().0.iter();
            centers = Matrix::Dense {
                values: directions.flat_map(|&it| sphere::degrees(it)).collect(),
                dims: 2,
            };
        }
        Self {
            method: task.settings.method,
            metric: task.settings.metric,
            scaling: task.scaling.clone(),
            centers,
            weights: Vec::new(),
            covariances: Vec::new(),
        }
    }

    pub fn clusters(&self) -> usize {
        self.centers.len()
    }

    /// Does to finite features what was done to the fitted rows. False for a row without the
    /// direction that cosine needs.
    pub fn embed(&self, row: &mut [f64]) -> bool {
        embed(self.scaling.as_ref(), self.metric, row)
    }
}

/// Embeds each of `centers`.
pub(crate) fn embedded(scaling: Option<&ZScores>, metric: Metric, mut centers: Matrix) -> Matrix {
    if metric == Metric::Haversine {
        return unit_vectors(centers.view().dense());
    }
    for at in 0..centers.len() {
        embed(scaling, metric, centers.values_mut(at));
    }
    centers
}

/// Embeds places, each a longitude and a latitude, as clustering under haversine takes them.
pub fn unit_vectors(places: Points) -> Matrix {
    let values = places.rows().flat_map(|place| sphere::unit_vector(place[0], place[1]));
    Matrix::Dense { values: values.collect(), dims: sphere::AXES }
}

fn embed(scaling: Option<&ZScores>, metric: Metric, row: &mut [f64]) -> bool {
    scaling.inspect(|scaling| scaling.apply(row));
    metric != Metric::Cosine || normalize(row)
}

/// A model, and what it makes of the rows that it was fitted to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    pub model: Model,
    pub iterations: u32,
    pub has_converged: bool,
    /// Of several fits, the one with the least is kept.
    pub(crate) cost: f64,
    /// How many rows each cluster labels.
    pub sizes: Vec<f64>,
    /// Their sum of inertias, memberships or probabilities.
    pub scores: Vec<f64>,
}

impl Fitted {
    /// Takes the sums of [`Rule::count`](super::Rule::count).
    pub(crate) fn record(&mut self, mut counts: Vec<f64>) {
        self.scores = counts.split_off(self.model.clusters());
        self.sizes = counts;
        match self.model.method {
            Method::KMeans => self.cost = self.scores.iter().sum(),
            Method::Dirichlet { .. } => self.drop_empty_clusters(),
            _ => {}
        }
    }

    /// Changes no row's label.
    fn drop_empty_clusters(&mut self) {
        let (sizes, model) = (self.sizes.clone(), &mut self.model);
        let Model { centers, weights, covariances, .. } = model;
        let occupied = (0..).zip(&sizes).filter(|(_, size)| **size > 0.0).map(|(at, _)| at);
        *centers = centers.view().take(&occupied.collect::<Vec<_>>());
        for values in [weights, covariances, &mut self.sizes, &mut self.scores] {
            let clusters = values.chunks_exact(values.len() / sizes.len()).zip(&sizes);
            *values =
                clusters.filter(|(_, size)| **size > 0.0).flat_map(|it| it.0).copied().collect();
        }
        let total: f64 = model.weights.iter().sum();
        model.weights.iter_mut().for_each(|weight| *weight /= total);
    }

    /// Whether a row's greatest fuzzy membership is, on average, hardly above an equal share.
    pub fn has_collapsed(&self) -> bool {
        const HARDLY_ABOVE: f64 = 1.1;
        let (k, rows) = (self.sizes.len() as f64, self.sizes.iter().sum::<f64>());
        matches!(self.model.method, Method::Fuzzy { .. })
            && k > 1.0
            && self.scores.iter().sum::<f64>() / rows < HARDLY_ABOVE / k
    }
}
