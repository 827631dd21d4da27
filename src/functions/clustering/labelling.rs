//! Labels rows, and streams them in batches of bounded size, however small their groups.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use pknn_kernels::Vectors;
use pknn_kernels::clustering::{Labeler, Labelled, Method};
use serde::{Deserialize, Serialize};

use crate::rows::Payload;
use crate::rows::PerRow;
use crate::runtime::{Partition, Workspace};

/// Its position among the added columns.
const LOG_LIKELIHOOD: usize = 2;

/// The shape of a result of labelled rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RowOutput {
    pub columns: PerRow,
    pub method: Method,
    pub workspace: Workspace,
}

/// Some rows of one group.
pub(crate) struct Members<'a> {
    /// Embedded.
    pub vectors: Vectors<'a>,
    /// Their positions in the payload.
    pub rows: &'a [u32],
    /// May be empty.
    pub hints: &'a [u32],
}

pub(crate) struct Labelling<'a> {
    partition: &'a Partition<'a>,
    output: &'a RowOutput,
    payload: &'a Payload,
    payload_bytes: usize,
    rows: Vec<u32>,
    cluster_ids: Vec<i64>,
    widths: Vec<usize>,
    labelled: Labelled,
    log_likelihoods: Vec<f64>,
}

impl<'a> Labelling<'a> {
    pub fn new(partition: &'a Partition, output: &'a RowOutput, payload: &'a Payload) -> Self {
        Self {
            partition,
            output,
            payload,
            payload_bytes: payload.widest(),
            rows: Vec::new(),
            cluster_ids: Vec::new(),
            widths: Vec::new(),
            labelled: Labelled::default(),
            log_likelihoods: Vec::new(),
        }
    }

    /// `cluster_id` turns a cluster's position in the model into its id.
    pub fn add(
        &mut self,
        labeler: &Labeler,
        members: Members,
        cluster_id: impl Fn(u32) -> i64,
    ) -> Result<()> {
        let (width, wave) = (labeler.measures_per_row(), self.output.workspace.wave_bytes());
        let step = (wave / (self.payload_bytes + width * size_of::<f64>())).max(1);
        for first in (0..members.rows.len()).step_by(step) {
            let piece = first..members.rows.len().min(first + step);
            let hints = members.hints.get(piece.clone()).unwrap_or_default();
            let (vectors, earlier) =
                (members.vectors.slice(piece.clone()), self.labelled.measures.len());
            labeler.label(vectors, hints, &mut self.labelled);
            if self.output.columns.uses_added(LOG_LIKELIHOOD) {
                self.log_likelihoods
                    .extend(labeler.log_likelihoods(vectors, &self.labelled.measures[earlier..]));
            }
            self.cluster_ids.extend(self.labelled.clusters.drain(..).map(&cluster_id));
            self.rows.extend(&members.rows[piece]);
            self.widths.resize(self.rows.len(), width);
            let bytes =
                self.rows.len() * self.payload_bytes + size_of_val(&*self.labelled.measures);
            if self.rows.len() >= step.min(self.partition.batch_size()) || bytes >= wave {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        use std::mem::take;
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut measures: ArrayRef =
            Arc::new(Float64Array::from(take(&mut self.labelled.measures)));
        let widths = take(&mut self.widths);
        if matches!(self.output.method, Method::Fuzzy { .. } | Method::Lda { .. }) {
            let item = Arc::new(Field::new_list_field(DataType::Float64, true));
            measures = Arc::new(ListArray::try_new(
                item,
                OffsetBuffer::from_lengths(widths),
                measures,
                None,
            )?);
        }
        let added: [ArrayRef; 3] = [
            Arc::new(Int64Array::from(take(&mut self.cluster_ids))),
            measures,
            Arc::new(Float64Array::from(take(&mut self.log_likelihoods))),
        ];
        let payload = self.payload.take(&UInt32Array::from(take(&mut self.rows)))?;
        self.output.columns.emit_batch(self.partition, &payload, Some(&added))
    }
}
