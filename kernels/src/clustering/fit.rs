//! The iteration driver's decisions: starts, convergence and restarts.
//!
//! A [`Fit`] holds all that lasts from one pass to the next. Checkpoints store it field by field,
//! so a change to any type in it is a change of their format.

use std::convert::Infallible;

use serde::{Deserialize, Serialize};

use super::dirichlet::{Gauging, Units, first_width, wider_start};
use super::k_means::Seeding;
use super::labeler::Labeler;
use super::nearest::RowCodes;
use super::pass::{Pass, StageWork};
use super::protocol::{Chunk, Fitted, Labelled, Method, Progress, Sums, Task, embedded};
use super::stages::Stage;
use crate::points::{Matrix, Vectors};
use crate::random::hash;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    restart: u32,
    /// The number of centres that a start asks for.
    width: usize,
    iterations: u32,
    stage: Stage,
    best: Option<Fitted>,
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
            Self::InUnits(units, stage) => {
                return Some(Pass { units: Some(units.clone()), ..stage.pass(task)? });
            }
            Self::Gauging(gauging) => StageWork::Gauging(gauging.work(task)),
            Self::Seeding(seeding) => StageWork::Seeding(seeding.work(task)),
            Self::Counting(fitted) => StageWork::Counting(fitted.model.clone()),
            _ => StageWork::Method(self.method_work()?),
        };
        Some(Pass { settings: task.settings, work, units: None })
    }
}

impl Fit {
    pub fn new(task: &Task) -> Self {
        let width = match task.settings.method {
            Method::Dirichlet { .. } => first_width(task),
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
        weights: Option<&[f64]>,
        go_on: impl Fn() -> Result<(), E>,
    ) -> Result<Option<Fitted>, E> {
        let (mut fit, mut hints, mut codes) = (Self::new(task), Vec::new(), RowCodes::default());
        while let Some(pass) = fit.pass(task) {
            go_on()?;
            let chunk = Chunk { rows, keys, weights, hints: &mut hints, codes: &mut codes };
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
        match stage {
            Stage::Gauging(gauging) => {
                if let Some(units) = gauging.absorb(task, sums, cluster_sample) {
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
            Stage::Dirichlet(mixture) => {
                units.inspect(|units| units.temper(mixture, &mut sums));
            }
            _ => {}
        }
        let Some(state) = stage.iteration() else { return };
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
            && let Some(width) = wider_start(&fitted, self.width, task)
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

fn cluster_sample(task: &Task, rows: Vectors, keys: &[u64]) -> Option<(Matrix, Vec<u32>)> {
    let Ok(fitted) = Fit::of_chunk(task, rows, keys, None, || Ok::<_, Infallible>(()));
    let (model, mut labelled) = (fitted?.model, Labelled::default());
    Labeler::with_instructions(&model, 0, task.instructions).label(rows, &[], &mut labelled);
    Some((model.centers, labelled.clusters))
}
