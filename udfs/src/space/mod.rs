//! What the joins, `lof`, `dbscan` and `dedup` share: their inputs, how rows are compared, and how work is cut up.

pub(crate) mod shared;

use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;
use pknn_kernels::partition::Strategy;
use serde::{Deserialize, Serialize};

use crate::columns::Naming;
use crate::measure::settle;
use crate::{Arguments, Condition, Side};

pub const MAX_PIVOTS: usize = 16_384;
/// In the order of [`Strategy::ALL`].
const STRATEGIES: [&str; 5] = ["balanced", "random", "kmeans", "lattice", "sparse"];

/// How a cell tells the others which of their rows it needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Support {
    Row,
    Cell { max_k_distance: Option<f64> },
}

#[derive(Clone, Debug)]
pub struct Space {
    pub base: Side,
    /// With none, the base's rows are the queries.
    pub queries: Option<Side>,
    pub metric: Metric,
    pub standardizes: bool,
    pub condition: Option<Condition>,
    /// 1 for an exact result.
    pub recall: f64,
    pub pivots: Option<usize>,
    pub strategy: Strategy,
    pub support: Support,
    pub seed: u64,
}

impl Space {
    /// With a `second` input, that is the base.
    pub(crate) fn new(
        arguments: &Arguments,
        first: Naming,
        second: Option<Naming>,
    ) -> Result<Self> {
        let function = arguments.function;
        let mut sides = match second {
            Some(second) => Side::pair(arguments, first, second)?.into(),
            None => vec![Side::new(arguments, first)?],
        };
        let metric = settle(arguments, &mut sides, Metric::Euclidean)?;
        sides[0].announce(arguments, first, Some(metric));
        if let Some(second) = second.filter(|second| second.features != first.features) {
            sides[1].announce(arguments, second, None);
        }
        let base = sides.remove(sides.len() - 1);
        let queries = sides.pop();
        let support = match (
            arguments.optional::<String>("support").as_deref(),
            arguments.optional("max_k_distance"),
        ) {
            (Some("cell"), max_k_distance) => Support::Cell { max_k_distance },
            (_, None) => Support::Row,
            _ => {
                return plan_err!(
                    "{function}: max_k_distance tunes support => 'cell'. It never limits the result."
                );
            }
        };
        Ok(Self {
            condition: Condition::of(arguments, [queries.as_ref().unwrap_or(&base), &base])?,
            base,
            queries,
            metric,
            standardizes: arguments.get("standardize")?,
            recall: arguments.optional("recall").unwrap_or(1.0),
            pivots: arguments.optional("pivots"),
            strategy: arguments
                .choice("pivot_strategy", &STRATEGIES, &Strategy::ALL)
                .unwrap_or(Strategy::Balanced),
            support,
            seed: arguments.get("seed")?,
        })
    }

    /// The side whose rows get results.
    pub fn asking(&self) -> &Side {
        self.queries.as_ref().unwrap_or(&self.base)
    }
}
