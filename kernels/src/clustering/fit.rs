//! The iteration driver's decisions: starts, convergence and restarts.
//!
//! A [`Fit`] holds all that lasts from one pass to the next. Checkpoints store it field by field,
//! so a change to any type in it is a change of their format.

use serde::{Deserialize, Serialize};

use super::dirichlet::{self, Ball, Cluster, Dirichlet, Gauging, Units};
use super::fuzzy::Fuzzy;
use super::lda::Lda;
use super::lloyd::Lloyd;
use super::model::embedded;
use super::pass::Work;
use super::seeding::Seeding;
use super::{Chunk, Fitted, Method, Model, Pass, Sums};
use crate::random::hash;
use crate::{InstructionSet, Matrix, Metric, Vectors, ZScores};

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
    /// What has been done to the rows.
    pub scaling: Option<ZScores>,
    /// What to start from, as a [`Model`] holds its centres.
    pub init: Option<Matrix>,
    pub instructions: InstructionSet,
}

impl Task {
    pub(super) fn no_rows(&self) -> Matrix {
        Matrix::new(Vec::new(), self.dims, self.is_sparse)
    }

    /// Compares the centres' longest squared move with the rows' sum of squares to them.
    pub(super) fn judge_move(&self, moved: f64, squares: f64) -> Progress {
        let spread = (squares / self.rows as f64).min(f64::MAX).sqrt();
        if moved.sqrt() <= self.settings.tol * spread {
            Progress::Settled
        } else {
            Progress::Moving
        }
    }
}

/// All that an algorithm supplies, beside its start.
pub(super) trait Iteration {
    fn work(&self, task: &Task) -> Work;
    fn absorb(&mut self, task: &Task, sums: Sums) -> Progress;
    /// With its cost, which restarts compare.
    fn model(&self, task: &Task) -> (Model, f64);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    /// The iteration needs another pass.
    Unfinished,
    Moving,
    Settled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    restart: u32,
    /// The number of centres that a start asks for.
    width: usize,
    iterations: u32,
    stage: Stage,
    best: Option<Fitted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Done,
    Seeding(Seeding),
    Counting(Fitted),
    KMeans(Lloyd),
    Fuzzy(Fuzzy),
    Dirichlet(Dirichlet<Cluster>),
    SparseDirichlet(Dirichlet<Ball>),
    Lda(Lda),
    Gauging(Gauging),
    /// A stage that sees the rows in other units.
    InUnits(Units, Box<Stage>),
}

impl Stage {
    /// `width` and `restart` are those of the [`Fit`].
    fn first(task: &Task, width: usize, restart: u32, units: Option<&Units>) -> Self {
        let Some(centers) = task.init.clone() else {
            let seed = hash(task.settings.seed, restart.into());
            return Self::Seeding(Seeding::new(task, width, seed));
        };
        let mut centers = embedded(task.scaling.as_ref(), task.settings.metric, centers);
        if let Some(units) = units {
            centers = units.apply(centers.view().dense());
        }
        Self::starting_from(centers, task)
    }

    fn pass(&self, task: &Task) -> Option<Pass> {
        let work = match self {
            Self::Done => return None,
            Self::InUnits(units, stage) => {
                return Some(Pass { units: Some(units.clone()), ..stage.pass(task)? });
            }
            Self::Gauging(gauging) => gauging.work(task),
            Self::Seeding(seeding) => seeding.work(task),
            Self::Counting(fitted) => Work::Count(fitted.model.clone()),
            Self::KMeans(state) => state.work(task),
            Self::Fuzzy(state) => state.work(task),
            Self::Dirichlet(state) => state.work(task),
            Self::SparseDirichlet(state) => state.work(task),
            Self::Lda(state) => state.work(task),
        };
        Some(Pass { settings: task.settings, work, units: None })
    }

    fn starting_from(centers: Matrix, task: &Task) -> Self {
        match task.settings.method {
            Method::KMeans => Self::KMeans(Lloyd::new(centers)),
            Method::Fuzzy { fuzziness } => Self::Fuzzy(Fuzzy::new(centers, fuzziness)),
            Method::Lda { alpha, eta } => Self::Lda(Lda::new(centers, alpha, eta)),
            Method::Dirichlet { alpha, covariance } if task.is_sparse => {
                Self::SparseDirichlet(Dirichlet::new(centers, alpha, covariance))
            }
            Method::Dirichlet { alpha, covariance } => {
                Self::Dirichlet(Dirichlet::new(centers, alpha, covariance))
            }
        }
    }
}

impl Fit {
    pub fn new(task: &Task) -> Self {
        let width = match task.settings.method {
            Method::Dirichlet { .. } => dirichlet::first_width(task.rows),
            _ => task.settings.k,
        };
        let mut fit = Self { restart: 0, width, iterations: 0, stage: Stage::Done, best: None };
        fit.start(task);
        fit
    }

    /// The whole fit of a group that is one chunk, unless `go_on` fails before some pass.
    pub fn of_chunk<E>(
        task: &Task,
        rows: Vectors,
        keys: &[u64],
        go_on: impl Fn() -> Result<(), E>,
    ) -> Result<Option<Fitted>, E> {
        let (mut fit, mut hints) = (Self::new(task), Vec::new());
        while let Some(pass) = fit.pass(task) {
            go_on()?;
            let chunk = Chunk { rows, keys, hints: &mut hints };
            fit.absorb(task, pass.ready(rows.len(), task.instructions)(chunk));
        }
        Ok(fit.into_best())
    }

    fn start(&mut self, task: &Task) {
        self.iterations = 0;
        self.stage = Gauging::of(task)
            .map_or_else(|| Stage::first(task, self.width, self.restart, None), Stage::Gauging);
    }

    /// None once the fit is done.
    pub fn pass(&self, task: &Task) -> Option<Pass> {
        self.stage.pass(task)
    }

    /// Takes the sums of the last [`pass`](Self::pass) over all the rows.
    pub fn absorb(&mut self, task: &Task, mut sums: Sums) {
        let (units, stage) = match &mut self.stage {
            Stage::InUnits(units, stage) => (Some(&*units), &mut **stage),
            stage => (None, stage),
        };
        let state: &mut dyn Iteration = match stage {
            Stage::Done | Stage::InUnits(..) => return,
            Stage::Gauging(gauging) => {
                if let Some(units) = gauging.absorb(task, sums) {
                    let first = Stage::first(task, self.width, self.restart, Some(&units));
                    *stage = Stage::InUnits(units, Box::new(first));
                }
                return;
            }
            Stage::Seeding(seeding) => {
                if let Some(centers) = seeding.absorb(task, sums) {
                    *stage = Stage::starting_from(centers, task);
                }
                return;
            }
            Stage::Counting(fitted) => {
                fitted.record(sums.into_totals());
                return self.conclude(task);
            }
            Stage::KMeans(state) => state,
            Stage::Fuzzy(state) => state,
            Stage::Dirichlet(state) => {
                units.inspect(|units| units.temper(state, &mut sums));
                state
            }
            Stage::SparseDirichlet(state) => state,
            Stage::Lda(state) => state,
        };
        let progress = state.absorb(task, sums);
        self.iterations += u32::from(progress != Progress::Unfinished);
        let (iterations, has_converged) = (self.iterations, progress == Progress::Settled);
        if iterations == task.settings.max_iter || (has_converged && task.settings.tol > 0.0) {
            let (model, cost) = match units {
                Some(units) => units.restore(task, |task| state.model(task)),
                None => state.model(task),
            };
            let (sizes, scores) = (Vec::new(), Vec::new());
            self.stage =
                Stage::Counting(Fitted { model, iterations, has_converged, cost, sizes, scores });
        }
    }

    /// Keeps the better fit, and starts the next if one is due.
    fn conclude(&mut self, task: &Task) {
        let Stage::Counting(fitted) = std::mem::replace(&mut self.stage, Stage::Done) else {
            return;
        };
        if task.init.is_none()
            && let Some(width) = dirichlet::wider_start(&fitted, self.width, task)
        {
            self.width = width;
            return self.start(task);
        }
        if self.best.as_ref().is_none_or(|best| fitted.cost < best.cost) {
            self.best = Some(fitted);
        }
        self.restart += 1;
        if task.init.is_none() && self.restart < task.settings.restarts {
            self.start(task);
        }
    }

    /// The restart that is under way, from 0, and the iterations that it has finished.
    pub fn progress(&self) -> (u32, u32) {
        (self.restart, self.iterations)
    }

    pub fn into_best(self) -> Option<Fitted> {
        self.best
    }
}
