//! A few of Lloyd's passes, whose clusters another method starts from.

use serde::{Deserialize, Serialize};

use super::lloyd::Lloyd;
use super::work::KMeansWork;
use crate::clustering::protocol::{Algorithm, Setup, SumChunk, Sums, Task, Work};
use crate::points::Matrix;

const PASSES: u32 = 5;

/// With the passes done, until they all are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WarmStart(Option<(Lloyd, u32)>);

impl WarmStart {
    pub fn new(centers: Matrix) -> Self {
        Self(Some((Lloyd::start((), centers), 0)))
    }

    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    /// Its next pass, or else the method's `own`.
    pub fn work<W>(&self, own: impl FnOnce() -> W) -> WarmWork<W> {
        match &self.0 {
            Some((lloyd, _)) => WarmWork::Start(KMeansWork::Assign(lloyd.centers.clone())),
            None => WarmWork::Own(own()),
        }
    }

    /// Returns the clusters after the last pass.
    pub fn absorb(&mut self, task: &Task, sums: Sums) -> Option<Lloyd> {
        let (lloyd, passes) = self.0.as_mut()?;
        lloyd.update(task, sums);
        *passes += 1;
        self.0.take_if(|(_, passes)| *passes == PASSES).map(|(lloyd, _)| lloyd)
    }
}

/// A pass of k-means, or one of what starts from it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WarmWork<W> {
    Start(KMeansWork),
    Own(W),
}

impl<W: Work> Work for WarmWork<W> {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        match self {
            Self::Start(work) => work.ready(setup),
            Self::Own(work) => work.ready(setup),
        }
    }

    fn is_k_means(&self) -> bool {
        matches!(self, Self::Start(_))
    }
}
