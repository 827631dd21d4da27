//! Takes the fits of all the large groups through their passes together: one round for each pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use parking_lot::Mutex;
use pknn_kernels::InstructionSet;
use pknn_kernels::clustering::{Fit, Fitted, Pass, SumTree, Task};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::layout::{for_each_chunk, rows_held};
use crate::runtime::{Coordinator, Counter, Partition, Step};

pub(crate) const PASSES: Counter = Counter("passes");

/// Fits by the fingerprints of their tasks.
pub(super) type Fits = Vec<(u64, Fit)>;

pub(super) struct Driver<'a> {
    pub coordinator: &'a Coordinator,
    pub function: &'a str,
    /// Outlives the partitions, so that a fit goes on after the loss of a worker.
    pub latest: &'a Mutex<Arc<Fits>>,
    pub checkpoint: Option<Checkpoint>,
}

impl Driver<'_> {
    /// `tasks` are those of the large groups, each with its fingerprint.
    pub async fn fit(&self, tasks: Vec<(u64, Task)>) -> Result<Vec<Fitted>> {
        let mut fits = Arc::new(self.resume(&tasks).await?);
        let tasks: Arc<Vec<Task>> = Arc::new(tasks.into_iter().map(|(_, task)| task).collect());
        loop {
            *self.latest.lock() = fits.clone();
            if let Some(checkpoint) = &self.checkpoint {
                checkpoint.write(&fits).await?;
            }
            let passes = fits.iter().zip(&*tasks).map(|((_, fit), task)| fit.pass(task));
            let passes: BTreeMap<_, _> =
                (0..).zip(passes).filter_map(|(at, pass)| Some((at, pass?))).collect();
            let Some(&first) = passes.keys().next() else { break };
            let (restart, iterations) = fits[first].1.progress();
            log::debug!(target: "pknn", "{}: start {}, iteration {}", self.function, restart + 1, iterations + 1);

            let reports = self.coordinator.run(Iterate { passes }).await?;
            self.coordinator.count(Iterate::NAME, PASSES, 1);
            let tasks = tasks.clone();
            fits =
                Arc::new(self.coordinator.compute(move || absorb(&fits, &tasks, reports)).await?);
        }
        let fitted = fits.iter().map(|(_, fit)| fit.clone().into_best());
        fitted.collect::<Option<_>>().ok_or_else(|| internal_datafusion_err!("a fit has no model"))
    }

    async fn resume(&self, tasks: &[(u64, Task)]) -> Result<Fits> {
        let mut known = BTreeMap::new();
        if let Some(checkpoint) = &self.checkpoint {
            known.extend(checkpoint.read().await?);
        }
        known.extend(self.latest.lock().iter().cloned());
        let fit_of = |(fingerprint, task): &(u64, Task)| {
            (*fingerprint, known.get(fingerprint).cloned().unwrap_or_else(|| Fit::new(task)))
        };
        Ok(tasks.iter().map(fit_of).collect())
    }
}

fn absorb(fits: &Fits, tasks: &[Task], reports: Vec<BTreeMap<usize, SumTree>>) -> Fits {
    let mut trees: Vec<_> = tasks.iter().map(|_| SumTree::default()).collect();
    reports.into_iter().flatten().for_each(|(group, tree)| trees[group].append(tree));
    let mut fits = fits.clone();
    (&mut fits, tasks, trees).into_par_iter().for_each(|((_, fit), task, tree)| {
        if let Some(sums) = tree.total() {
            fit.absorb(task, sums);
        }
    });
    fits
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Iterate {
    /// By group.
    passes: BTreeMap<usize, Pass>,
}

impl Step for Iterate {
    const NAME: &str = "IterateExec";
    type Report = BTreeMap<usize, SumTree>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (mut trees, rows, mut ready) = (Self::Report::new(), rows_held(partition)?, None);
        for_each_chunk(partition, |group, number, chunk| {
            if let Some(pass) = self.passes.get(&group) {
                ready.take_if(|(earlier, _)| *earlier != group);
                let (_, sum) = ready.get_or_insert_with(|| {
                    (group, pass.ready(rows[&group], InstructionSet::best()))
                });
                trees.entry(group).or_default().add(number, sum(chunk));
            }
            Ok(())
        })?;
        Ok(trees)
    }
}
