//! The last step of a call that gives each document its vector, or a stored model's topics.

use std::sync::Arc;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::Vectors;
use pknn_kernels::clustering::Labeler;
use pknn_kernels::points::SparseMatrix;
use pknn_udfs::sparse_array;
use serde::{Deserialize, Serialize};

use super::documents::{Weighing, usable_and_not};
use crate::functions::clustering::{Labelling, Members, RowOutput, StoredModel};
use crate::rows::{DOCUMENTS, Payload, PerRow, ROWS, Reading, UNUSABLE_ROWS, read_payload_only};
use crate::runtime::{Partition, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct LabelDocuments {
    pub reading: Reading,
    /// Whether it reads the input itself.
    pub is_streamed: bool,
    pub weighing: Weighing,
    pub topics: Option<Arc<StoredModel>>,
    pub columns: PerRow,
}

impl LabelDocuments {
    fn emit_topics(
        &self,
        partition: &Partition,
        topics: (&StoredModel, &Labeler),
        payload: &Payload,
        counts: &SparseMatrix,
    ) -> Result<()> {
        let ((stored, labeler), (usable, others)) = (topics, usable_and_not(counts));
        let output = RowOutput {
            columns: self.columns.clone(),
            method: stored.model.method,
            workspace: self.weighing.workspace,
        };
        let (counts, mut labelling) =
            (counts.view().take(&usable), Labelling::new(partition, &output, payload));
        let members =
            Members { vectors: Vectors::Sparse(counts.view()), rows: &usable, hints: &[] };
        labelling.add(labeler, members, |topic| stored.cluster_ids[topic as usize])?;
        labelling.flush()?;
        self.columns.emit_batch(partition, &payload.take(&UInt32Array::from(others))?, None)
    }
}

impl Step for LabelDocuments {
    const NAME: &str = "LabelDocumentsExec";
    /// The unusable rows.
    type Report = u64;

    fn run(&self, partition: &Partition) -> Result<u64> {
        let blocks: Box<dyn Iterator<Item = _>> = match self.is_streamed {
            true => Box::new(read_payload_only(partition, &self.reading)?),
            false => Box::new(partition.drain(DOCUMENTS)),
        };
        let (labeler, mut unusable) =
            (self.topics.as_ref().map(|stored| Labeler::new(&stored.model, 0)), 0);
        self.weighing.for_each_block(partition, blocks, |payload, rows| {
            let (usable, others) = usable_and_not(&rows);
            partition.count(ROWS, usable.len());
            unusable += others.len();
            match self.topics.as_deref().zip(labeler.as_ref()) {
                Some(topics) => self.emit_topics(partition, topics, &payload, &rows),
                None => self.columns.emit_batch(partition, &payload, Some(&[sparse_array(rows)?])),
            }
        })?;
        partition.count(UNUSABLE_ROWS, unusable);
        Ok(unusable as u64)
    }

    fn conclude(&self, reports: Vec<u64>) {
        self.reading.warn_of_unusable(reports.into_iter().sum());
    }
}
