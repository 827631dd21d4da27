//! Lanes read the input into chunks, and note what the head needs to order and bin them.

use std::collections::BTreeSet;

use datafusion::error::Result;
use futures::TryStreamExt;
use pknn_udfs::balance::Cuts;
use serde::{Deserialize, Serialize};

use super::axes::{Binning, check_categories};
use super::order::{CHUNKS, Chunk, ChunkList};
use crate::input::{Reading, Source, comparable, read_rows};
use crate::lanes::{Counter, Head, Lane, Step};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ScanChunks {
    pub reading: Reading,
    pub binning: Binning,
    /// The label that orders the rows, or that holds their part.
    pub key: usize,
    /// Whether rows of one key stay together. A copy of it, with one zero and one NaN, then ends the labels.
    pub groups_by_key: bool,
    pub first_partition: usize,
}

impl ScanChunks {
    /// Also returns the binning, with every category.
    pub async fn load(&self, head: &Head, source: &Source) -> Result<(ChunkList, Binning)> {
        let (mut list, mut binning) = (ChunkList::new(head.lanes()), self.binning.clone());
        let mut portions = head.portions(&source.plan, self.reading.layout.id.is_none())?;
        while let Some(portion) = portions.try_next().await? {
            let step = Self { first_partition: portion.first_partition, ..self.clone() };
            for (lane, (chunks, found)) in
                head.run_over(step, portion).await?.into_iter().enumerate()
            {
                list.by_lane[lane].extend(chunks);
                for (axis, mut found) in binning.axes.iter_mut().zip(found) {
                    if let Cuts::Categories(names) = &mut axis.cuts {
                        found.extend(names.drain(..));
                        names.extend(found.iter().cloned());
                    }
                    check_categories(&self.reading.layout.function, axis, found.len())?;
                }
            }
        }
        Ok((list, binning))
    }
}

impl Step for ScanChunks {
    const NAME: &str = "ScanChunksExec";
    /// And each axis's categories.
    type Report = (Vec<Chunk>, Vec<BTreeSet<String>>);

    fn run(&self, lane: &Lane) -> Result<Self::Report> {
        let (mut chunks, mut categories) =
            (Vec::new(), vec![BTreeSet::new(); self.binning.axes.len()]);
        read_rows(lane, &self.reading, self.first_partition, |rows, _| {
            let (mut labels, mut key) = (rows.labels, self.key);
            if self.groups_by_key {
                labels.0.push(comparable(&labels.0[key])?);
                key = labels.0.len() - 1;
            }
            self.binning.survey(lane, &labels, &mut categories)?;
            for (axis, found) in self.binning.axes.iter().zip(&categories) {
                check_categories(&self.reading.layout.function, axis, found.len())?;
            }
            lane.count(Counter::Rows, labels.len());
            chunks.push(Chunk::of(&labels, key, self.groups_by_key)?);
            lane.keep(CHUNKS, &labels)
        })?;
        Ok((chunks, categories))
    }
}
