//! Merges the edges of each cell's queries into their lists.

use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::edges::{Edges, merge_edges};
use super::stored::{listed, unmerged};
use crate::runtime::{Partition, Step, concat_blocks};
use crate::search::{CellId, Search};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MergeEdges(pub Search);

impl Step for MergeEdges {
    const NAME: &str = "MergeEdgesExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        self.0.directory.for_each_cell(partition, |partition, home| {
            partition
                .parts(unmerged(home))
                .into_iter()
                .try_for_each(|chunk| self.merge(partition, home, chunk))
        })
    }
}

impl MergeEdges {
    fn merge(&self, partition: &Partition, home: CellId, chunk: u32) -> Result<()> {
        let (&Search { workspace, limits, .. }, mut waiting) = (&self.0, Vec::<Edges>::new());
        let keep = |blocks: Vec<Edges>| {
            let lists = concat_blocks(blocks)?;
            self.0.claim_support(partition, home, &lists)?;
            partition.keep(listed(home).part(chunk), &lists)
        };
        let mut bytes = 0;
        merge_edges(
            partition,
            workspace,
            unmerged(home).part(chunk),
            limits,
            |edges, mut kept, ranks| {
                if let Some(start) = ranks
                    .iter()
                    .position(|&rank| rank == 1)
                    .filter(|_| bytes >= workspace.wave_bytes())
                {
                    waiting.extend((start > 0).then(|| edges.take(&kept[..start])).transpose()?);
                    keep(std::mem::take(&mut waiting))?;
                    (kept, bytes) = (&kept[start..], 0);
                }
                if !kept.is_empty() {
                    let more = edges.take(kept)?;
                    bytes += more.pairs.payload.bytes() + more.len() * size_of::<(u32, u64, f64)>();
                    waiting.push(more);
                }
                Ok(())
            },
        )?;
        if waiting.is_empty() { Ok(()) } else { keep(waiting) }
    }
}
