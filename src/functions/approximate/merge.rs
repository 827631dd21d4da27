//! Merges each query's lists from the shards, and streams the result.

use arrow::array::{Int64Array, UInt32Array};
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::parcels::{ANSWERS, Answers, WAITING};
use crate::functions::neighbors::Output;
use crate::rows::{Payload, Unmatched};
use crate::runtime::{Partition, Runs, Step, Workspace};
use crate::search::Pairs;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct MergeLists {
    pub k: Option<usize>,
    pub includes_ties: bool,
    pub output: Output,
    pub unmatched: Unmatched,
    pub workspace: Workspace,
}

impl Step for MergeLists {
    const NAME: &str = "MergeListsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        for (batch, queries) in (0..).zip(partition.drain(WAITING)) {
            self.emit_batch(partition, batch, &queries?)?;
        }
        self.output.emit_unmatched(partition, &self.unmatched)
    }
}

impl MergeLists {
    fn emit_batch(&self, partition: &Partition, batch: u32, queries: &Payload) -> Result<()> {
        let mut lists =
            Lists { step: self, partition, queries, tails: vec![Tail::default(); queries.len()] };
        let mut runs = Runs::new(partition, Answers::ORDER);
        for answers in partition.drain_chunks(ANSWERS.part(batch), self.workspace.chunk_bytes()) {
            let answers = answers?;
            let order = partition.compute(|| sorted(&answers, queries.len()))?;
            if runs.is_empty() && !partition.holds(ANSWERS.part(batch)) {
                lists.extend(&answers, order.into_iter())?;
            } else {
                let blocks = order.chunks(order.len().div_ceil(Runs::<Answers>::FAN_IN));
                runs.add(blocks.map(|rows| take(&answers, rows)))?;
            }
        }
        runs.merge(|answers| lists.extend(&answers, 0..answers.queries.len() as u32))?;
        if self.output.keeps_unmatched {
            let unmatched =
                (0..).zip(&lists.tails).filter(|(_, tail)| tail.rank == 0).map(|(row, _)| row);
            let unmatched = queries.take(&UInt32Array::from_iter_values(unmatched))?;
            partition.emit(vec![self.output.unmatched(&partition.result_schema(), &unmatched)?])?;
        }
        Ok(())
    }
}

/// The last pair of a query's list so far.
#[derive(Clone, Copy, Default)]
struct Tail {
    rank: usize,
    serial: u64,
    distance: f64,
}

/// The lists of one batch of queries, as far as they have been emitted.
struct Lists<'a> {
    step: &'a MergeLists,
    partition: &'a Partition<'a>,
    queries: &'a Payload,
    tails: Vec<Tail>,
}

impl Lists<'_> {
    /// Emits those of the pairs, taken in `order`, that are new and near enough.
    fn extend(&mut self, answers: &Answers, order: impl Iterator<Item = u32>) -> Result<()> {
        let (k, mut kept, mut ranks) = (self.step.k.unwrap_or(usize::MAX), Vec::new(), Vec::new());
        for pair in order {
            let at = pair as usize;
            let (serial, distance) = (answers.serials[at], answers.pairs.distances[at]);
            let tail = &mut self.tails[answers.queries[at] as usize];
            let is_repeated = tail.rank > 0 && tail.serial == serial;
            if !is_repeated
                && (tail.rank < k || (self.step.includes_ties && distance == tail.distance))
            {
                *tail = Tail { rank: tail.rank + 1, serial, distance };
                kept.push(pair);
                ranks.push(tail.rank as i64);
            }
        }
        let pairs_at_once =
            (self.step.workspace.wave_bytes() / self.queries.widest().max(1)).max(1);
        for (kept, ranks) in kept.chunks(pairs_at_once).zip(ranks.chunks(pairs_at_once)) {
            let Answers { queries, pairs, .. } = take(answers, kept)?;
            let (rows, ranks) = (UInt32Array::new(queries, None), Int64Array::from(ranks.to_vec()));
            let schema = self.partition.result_schema();
            self.partition.emit(vec![self.step.output.of_pairs(
                &schema,
                self.queries,
                &pairs,
                || rows.clone(),
                || ranks.clone(),
            )?])?;
        }
        Ok(())
    }
}

/// The positions of the pairs, in [`Answers::ORDER`].
fn sorted(answers: &Answers, queries: usize) -> Result<Vec<u32>> {
    let Answers { serials, pairs: Pairs { distances, payload }, .. } = answers;
    let mut ends = vec![0; queries + 1];
    answers.queries.iter().for_each(|&query| ends[query as usize + 1] += 1);
    (1..=queries).for_each(|query| ends[query] += ends[query - 1]);
    let mut order = vec![0; serials.len()];
    for (pair, &query) in (0..).zip(&answers.queries) {
        order[ends[query as usize]] = pair;
        ends[query as usize] += 1;
    }
    let by_id = payload.id_order(payload)?;
    for list in pknn_kernels::lists_ending_at(&ends[..queries]) {
        // Stable, and so quick on sorted runs.
        order[list].sort_by(|&a: &u32, &b| {
            let (a, b) = (a as usize, b as usize);
            distances[a]
                .total_cmp(&distances[b])
                .then_with(|| by_id(a, b).then(serials[a].cmp(&serials[b])))
        });
    }
    Ok(order)
}

fn take(answers: &Answers, pairs: &[u32]) -> Result<Answers> {
    let Answers { queries, serials, pairs: Pairs { distances, payload } } = answers;
    let positions = || pairs.iter().map(|&pair| pair as usize);
    Ok(Answers {
        queries: positions().map(|at| queries[at]).collect(),
        serials: positions().map(|at| serials[at]).collect(),
        pairs: Pairs::new(positions().map(|at| distances[at]).collect(), pairs.to_vec(), payload)?,
    })
}
