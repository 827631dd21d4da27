//! Synthetic clustered rows.

use super::draws::Draws;

/// The side of the cube that holds the clusters' centres and the noise.
const SIDE: f64 = 1000.0;
const LEAST_DEVIATION: f64 = 0.5;
const GREATEST_DEVIATION: f64 = 10.0;

const FOR_ROWS: u64 = 0;
const FOR_CENTERS: u64 = 1;
const FOR_DEVIATIONS: u64 = 2;

/// Gaussian clusters at uniform positions, the i-th with a share of 1/i, over uniform noise.
#[derive(Debug)]
pub struct ZipfClusters {
    seed: u64,
    noise: f64,
    /// The running total of the clusters' shares.
    cumulative: Vec<f64>,
    deviations: Vec<f64>,
}

impl ZipfClusters {
    pub fn new(clusters: usize, noise: f64, seed: u64) -> Self {
        let mut total = 0.0;
        let cumulative = (1..=clusters).map(|rank| {
            total += 1.0 / rank as f64;
            total
        });
        let deviations = (0..clusters as u64).map(|cluster| {
            let position = Draws::new(seed, FOR_DEVIATIONS, cluster).uniform();
            LEAST_DEVIATION * libm::pow(GREATEST_DEVIATION / LEAST_DEVIATION, position)
        });
        Self { seed, noise, cumulative: cumulative.collect(), deviations: deviations.collect() }
    }

    /// Writes the coordinates of row `id`.
    pub fn fill(&self, id: u64, row: &mut [f64]) {
        let mut draws = Draws::new(self.seed, FOR_ROWS, id);
        let is_noise = draws.uniform() < self.noise;
        let Some((total, shares)) = self.cumulative.split_last().filter(|_| !is_noise) else {
            row.fill_with(|| SIDE * draws.uniform());
            return;
        };
        let pick = total * draws.uniform();
        let cluster = shares.partition_point(|&share| share <= pick);
        let mut center = Draws::new(self.seed, FOR_CENTERS, cluster as u64);
        for pair in row.chunks_mut(2) {
            for (x, normal) in pair.iter_mut().zip(draws.normals()) {
                *x = SIDE * center.uniform() + self.deviations[cluster] * normal;
            }
        }
    }
}
