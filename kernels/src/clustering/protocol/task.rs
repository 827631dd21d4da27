//! What a fit is asked for.

use serde::{Deserialize, Serialize};

use crate::metric::Metric;
use crate::points::{Matrix, ZScores};
use crate::simd::InstructionSet;

/// Checkpoints store it, so a new method goes last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    KMeans,
    Fuzzy {
        fuzziness: f64,
    },
    Dirichlet {
        alpha: f64,
        covariance: Covariance,
    },
    /// Its rows are sparse counts of terms.
    Lda {
        alpha: f64,
        eta: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Covariance {
    Spherical,
    Diagonal,
    Full,
}

impl Covariance {
    /// In the order of their discriminants.
    pub const ALL: [Self; 3] = [Self::Spherical, Self::Diagonal, Self::Full];

    /// How many numbers a model holds for one.
    pub fn values(self, dims: usize) -> usize {
        dims.pow(self as u32)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub method: Method,
    pub metric: Metric,
    /// A Dirichlet process has no use for it.
    pub k: usize,
    pub max_iter: u32,
    pub tol: f64,
    pub seed: u64,
    pub restarts: u32,
}

/// One group to fit.
#[derive(Clone, Debug)]
pub struct Task {
    pub settings: Settings,
    pub dims: usize,
    /// Sparse rows have no scaling, and their mixtures are spherical.
    pub is_sparse: bool,
    /// At least one.
    pub rows: u64,
    /// Of all the rows. Above 0.
    pub weight: f64,
    /// What has been done to the rows.
    pub scaling: Option<ZScores>,
    /// What to start from, as a [`Model`](super::Model) holds its centres.
    pub init: Option<Matrix>,
    pub instructions: InstructionSet,
}

impl Task {
    pub(crate) fn no_rows(&self) -> Matrix {
        Matrix::new(Vec::new(), self.dims, self.is_sparse)
    }

    /// Compares the centres' longest squared move with the rows' sum of squares to them.
    pub(crate) fn judge_move(&self, moved: f64, squares: f64) -> Progress {
        let spread = (squares / self.weight).min(f64::MAX).sqrt();
        if moved.sqrt() <= self.settings.tol * spread {
            Progress::Settled
        } else {
            Progress::Moving
        }
    }
}

/// What one pass did for convergence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    /// The iteration needs another pass.
    Unfinished,
    Moving,
    Settled,
}
