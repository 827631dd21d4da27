//! Builds the result of a per-row function: input columns, and then its own.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use pknn_udfs::Side;
use serde::{Deserialize, Serialize};

use crate::input::{Labels, Leftovers};
use crate::lanes::{Lane, Workspace, result_batch};

/// A last column that a result may be given, to be sorted by: the number of the input's row.
pub(crate) const ROW_NUMBER: &str = "pknn.row_number";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Pick {
    /// A position in [`Labels`].
    Input(usize),
    Added(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PerRow(Vec<Pick>);

impl PerRow {
    /// `columns` are those of the result that the query uses. Also returns the input columns that
    /// rows must carry beside their ids.
    pub fn plan(input: &Side, columns: &[usize]) -> (Self, Vec<usize>) {
        let mut kept = Vec::new();
        let picks = columns.iter().map(|&column| match column.checked_sub(input.fields().len()) {
            Some(added) => Pick::Added(added),
            None if input.layout.id == Some(column) => Pick::Input(0),
            None => {
                kept.push(column);
                Pick::Input(kept.len())
            }
        });
        (Self(picks.collect()), kept)
    }

    /// Without `added` columns, they are NULL.
    pub fn batch(
        &self,
        schema: &SchemaRef,
        labels: &Labels,
        added: Option<&[ArrayRef]>,
    ) -> Result<RecordBatch> {
        let columns =
            self.0.iter().zip(schema.fields()).map(|(&pick, field)| match (pick, added) {
                _ if field.name() == ROW_NUMBER => Ok(labels.ids().clone()),
                (Pick::Input(label), _) => Ok(labels.0[label].clone()),
                (Pick::Added(column), Some(added)) => Ok(added[column].clone()),
                (Pick::Added(_), None) => Ok(new_null_array(field.data_type(), labels.len())),
            });
        result_batch(schema, labels.len(), columns)
    }

    /// Streams one [`batch`](Self::batch).
    pub fn emit_batch(
        &self,
        lane: &Lane,
        labels: &Labels,
        added: Option<&[ArrayRef]>,
    ) -> Result<()> {
        lane.emit(vec![self.batch(&lane.result_schema(), labels, added)?])
    }

    /// Streams rows whose own columns are at `positions` in `results`.
    pub fn emit(
        &self,
        lane: &Lane,
        workspace: Workspace,
        labels: &Labels,
        positions: &UInt32Array,
        results: &[ArrayRef],
    ) -> Result<()> {
        let row_bytes = labels.widest() + results.len() * size_of::<f64>();
        let step = (workspace.wave_bytes() / row_bytes).clamp(1, lane.batch_size());
        for first in (0..labels.len()).step_by(step) {
            // Taken and not sliced, so that a batch holds no other's lists or text.
            let rows =
                UInt32Array::from_iter_values(first as u32..labels.len().min(first + step) as u32);
            let added = take_arrays(results, &take(positions, &rows, None)?, None)?;
            self.emit_batch(lane, &labels.take(&rows)?, Some(&added))?;
        }
        Ok(())
    }

    pub fn emit_leftovers(&self, lane: &Lane, leftovers: &Leftovers) -> Result<()> {
        leftovers.drain(lane).try_for_each(|labels| self.emit_batch(lane, &labels?, None))
    }
}
