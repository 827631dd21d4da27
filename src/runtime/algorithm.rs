//! What a function gives the runtime.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;

use super::{AnyStep, Coordinator, Counter};
use crate::common::Plan;

#[async_trait]
pub(crate) trait Algorithm: Debug + Send + Sync {
    fn outline(&self) -> Outline;

    /// Runs every step but the last, and returns that one.
    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>>;
}

/// What is known of an algorithm before it runs.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// These three are for `EXPLAIN`. The steps are in the order they run.
    pub name: &'static str,
    pub settings: Vec<(&'static str, String)>,
    pub steps: Vec<&'static str>,
    /// Those that `EXPLAIN ANALYZE` shows even at 0.
    pub counters: &'static [Counter],
    pub inputs: Vec<Plan>,
    /// Whether the last step reads the first input as it goes.
    pub streams_input: bool,
    /// Whether each partition's result follows its share of the input, so that it can be read [`InOrder`].
    pub keeps_order: bool,
    /// An estimate for the optimiser.
    pub rows: Option<usize>,
}

/// The session extension of a plan whose rows an outer call is to number.
pub(crate) struct InOrder;
