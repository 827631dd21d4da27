//! Partitions read the input into chunks, and note what the coordinator needs to order and bin them.

use std::collections::BTreeSet;

use datafusion::error::Result;
use pknn_udfs::balance::Cuts;
use serde::{Deserialize, Serialize};

use super::axes::{Binning, check_categories};
use super::order::{CHUNKS, Chunk, ChunkList};
use crate::rows::{ROWS, Reading, Source, comparable, read_rows};
use crate::runtime::{Coordinator, Partition, Step};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ScanChunks {
    pub reading: Reading,
    pub binning: Binning,
    /// The column of the payload that orders the rows, or that holds their part.
    pub key: usize,
    /// Whether rows of one key stay together. A copy of it, with one zero and one NaN, then ends the payload.
    pub groups_by_key: bool,
    pub first_partition: usize,
}

impl ScanChunks {
    /// Also returns the binning, with every category.
    pub async fn load(
        &self,
        coordinator: &Coordinator,
        source: &Source,
    ) -> Result<(ChunkList, Binning)> {
        let (mut list, mut binning) =
            (ChunkList::new(coordinator.partitions()), self.binning.clone());
        let step = |first_partition| Self { first_partition, ..self.clone() };
        let review = |reports: Vec<<Self as Step>::Report>| {
            for (partition, (chunks, found)) in reports.into_iter().enumerate() {
                list.by_partition[partition].extend(chunks);
                for (axis, mut found) in binning.axes.iter_mut().zip(found) {
                    if let Cuts::Categories(names) = &mut axis.cuts {
                        found.extend(names.drain(..));
                        names.extend(found.iter().cloned());
                    }
                    check_categories(&self.reading.layout.function, axis, found.len())?;
                }
            }
            Ok(())
        };
        coordinator.read(&source.plan, self.reading.layout.id.is_none(), step, review).await?;
        Ok((list, binning))
    }
}

impl Step for ScanChunks {
    const NAME: &str = "ScanChunksExec";
    /// And each axis's categories.
    type Report = (Vec<Chunk>, Vec<BTreeSet<String>>);

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (mut chunks, mut categories) =
            (Vec::new(), vec![BTreeSet::new(); self.binning.axes.len()]);
        read_rows(partition, &self.reading, self.first_partition, |rows, _| {
            let (mut payload, mut key) = (rows.payload, self.key);
            if self.groups_by_key {
                payload.0.push(comparable(&payload.0[key])?);
                key = payload.0.len() - 1;
            }
            self.binning.survey(partition, &payload, &mut categories)?;
            for (axis, found) in self.binning.axes.iter().zip(&categories) {
                check_categories(&self.reading.layout.function, axis, found.len())?;
            }
            partition.count(ROWS, payload.len());
            chunks.push(Chunk::of(&payload, key, self.groups_by_key)?);
            partition.keep(CHUNKS, &payload)
        })?;
        Ok((chunks, categories))
    }
}
