//! Merges each query's lists from the shards, and streams the result.

use arrow::array::{Int64Array, UInt32Array};
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::parcels::{ANSWERS, WAITING};
use crate::functions::neighbors::Output;
use crate::rows::{Payload, Unmatched};
use crate::runtime::{Partition, Step, Workspace};
use crate::search::Limits;
use crate::search::lists::{Edges, merge_edges};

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
        let limits =
            Limits { includes_ties: self.includes_ties, ..Limits::within(self.k, f64::INFINITY) };
        let (schema, mut is_matched) = (partition.result_schema(), vec![false; queries.len()]);
        let at_once = (self.workspace.wave_bytes() / queries.widest().max(1)).max(1);
        merge_edges(
            partition,
            self.workspace,
            ANSWERS.part(batch),
            limits,
            |edges, kept, ranks| {
                for (kept, ranks) in kept.chunks(at_once).zip(ranks.chunks(at_once)) {
                    let Edges { queries: rows, pairs, .. } = edges.take(kept)?;
                    rows.iter().for_each(|&row| is_matched[row as usize] = true);
                    let (rows, ranks) =
                        (|| UInt32Array::new(rows, None), || Int64Array::from(ranks.to_vec()));
                    partition
                        .emit(vec![self.output.of_pairs(&schema, queries, &pairs, rows, ranks)?])?;
                }
                Ok(())
            },
        )?;
        if self.output.keeps_unmatched {
            let unmatched = (0..).zip(is_matched).filter(|it| !it.1).map(|(row, _)| row);
            let unmatched = queries.take(&UInt32Array::from_iter_values(unmatched))?;
            partition.emit(vec![self.output.unmatched(&schema, &unmatched)?])?;
        }
        Ok(())
    }
}
