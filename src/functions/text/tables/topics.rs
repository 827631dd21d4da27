//! Reads and checks the topics of a `model` or an `init`.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use pknn_kernels::text::Terms;
use pknn_kernels::{MAX_MAGNITUDE, Matrix};
use pknn_udfs::text::model_table::Column;
use pknn_udfs::text::{MAX_TOPICS, TextCall};

use crate::functions::model_table::Table;

/// Of all topics together. Every partition holds them, and they travel as one message.
pub(in crate::functions::text) const MAX_WEIGHTS: usize = 1 << 27;

#[derive(Debug)]
pub(in crate::functions::text) struct TopicTable {
    /// Rising.
    pub(super) ids: Vec<i64>,
    /// Sorted, as in a fit, so that sums over them have the fit's bits.
    pub(super) terms: Terms,
    /// Topic by topic. 0 where the table has no row.
    pub(super) weights: Vec<f64>,
}

impl TopicTable {
    pub async fn read_init(session: &dyn Session, call: &TextCall) -> Result<Option<Self>> {
        let Some(init) = &call.init else { return Ok(None) };
        let table = Table::read(session, init, &call.side.layout.function, "init").await?;
        Self::read(&table, call.k).map(Some)
    }

    pub(super) fn read(table: &Table, k: Option<usize>) -> Result<Self> {
        let [topics, words, given] =
            [Column::TopicId, Column::Term, Column::Weight].map(|column| table.column(column));
        let (topics, words, given) = (topics?, words?, given?);
        let (topics, given) = (
            topics.as_primitive::<Int64Type>().values(),
            given.as_primitive::<Float64Type>().values(),
        );
        let words = || words.as_string_view().iter().flatten();
        let ids = Vec::from_iter(topics.iter().copied().collect::<BTreeSet<_>>());
        let distinct: Terms = words().collect();
        let terms: Terms = distinct.iter().collect::<BTreeSet<_>>().into_iter().collect();
        if let Some(k) = k.filter(|&k| k != ids.len()) {
            return table.refuse(&format!("has {} topics, but k is {k}. Leave k out", ids.len()));
        }
        if ids.len() > MAX_TOPICS as usize || ids.len() * terms.len() > MAX_WEIGHTS {
            return table.refuse(&format!(
                "has {} topics of {} terms. The limits are {MAX_TOPICS} topics and {MAX_WEIGHTS} weights",
                ids.len(),
                terms.len()
            ));
        }
        let mut weights = vec![f64::NAN; ids.len() * terms.len()];
        for ((topic, word), &weight) in topics.iter().zip(words()).zip(given) {
            if !(0.0..=MAX_MAGNITUDE).contains(&weight) {
                return table.refuse(&format!(
                    "has the 'weight' {weight:?}. It must be from 0 to {MAX_MAGNITUDE:e}"
                ));
            }
            let at = ids.partition_point(|id| id < topic) * terms.len()
                + terms.find(word).unwrap_or(0) as usize;
            if !std::mem::replace(&mut weights[at], weight).is_nan() {
                return table
                    .refuse(&format!("mixes several models: topic {topic} has '{word}' twice"));
            }
        }
        weights.iter_mut().for_each(|weight| *weight = weight.max(0.0));
        Ok(Self { ids, terms, weights })
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// The topics' weights for other `terms`.
    pub fn over(&self, terms: &Terms, function: &str) -> Result<Matrix> {
        let (known, mut values): (Vec<_>, _) =
            (terms.iter().map(|term| self.terms.find(term)).collect(), Vec::new());
        for (id, weights) in self.ids.iter().zip(self.weights.chunks_exact(self.terms.len())) {
            let weights = known.iter().map(|term| term.map_or(0.0, |term| weights[term as usize]));
            if weights.clone().all(|weight| weight == 0.0) {
                return exec_err!(
                    "{function}: topic {id} of init has no term that is in the vocabulary."
                );
            }
            values.extend(weights);
        }
        Ok(Matrix::Dense { values, dims: terms.len() })
    }
}
