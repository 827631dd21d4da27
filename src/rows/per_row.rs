//! Builds the result of a per-row function: input columns, and then its own.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use pknn_udfs::{Side, is_hidden};
use serde::{Deserialize, Serialize};

use super::packing::{LEAST_COLUMNS, packed_width, unpack};
use crate::common::result_batch;
use crate::rows::{Payload, Unmatched};
use crate::runtime::{Partition, Workspace};

/// A last column that a result may be given, to be sorted by: the number of the input's row.
pub(crate) const ROW_NUMBER: &str = "pknn.row_number";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Pick {
    /// A position in the [`Payload`].
    Input(usize),
    /// An offset in the payload's packed column, which follows its id.
    Packed(usize),
    Added(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PerRow(Vec<Pick>);

impl PerRow {
    /// `columns` are those of the result that the query uses. Also returns the input columns that
    /// rows must carry beside their ids.
    pub fn plan(input: &Side, columns: &[usize]) -> (Self, Vec<usize>) {
        let (mut kept, shown) =
            (Vec::new(), input.fields().iter().filter(|it| !is_hidden(it)).count());
        let picks = columns.iter().map(|&column| match column.checked_sub(shown) {
            Some(added) => Pick::Added(added),
            None if input.layout.id == Some(column) => Pick::Input(0),
            None => {
                kept.push(column);
                Pick::Input(kept.len())
            }
        });
        (Self(picks.collect()), kept)
    }

    /// As [`plan`](Self::plan), for a function that looks at none of those columns. Also returns how many,
    /// from the first, [`Reading::packed`](super::Reading::packed) must have packed.
    pub fn plan_packed(input: &Side, columns: &[usize]) -> (Self, Vec<usize>, usize) {
        let (Self(mut picks), kept) = Self::plan(input, columns);
        let width = |column: &usize| packed_width(input.fields()[*column].data_type());
        let (packed, others): (Vec<_>, Vec<_>) = kept.iter().partition(|it| width(it).is_some());
        if packed.len() < LEAST_COLUMNS {
            return (Self(picks), kept, 0);
        }
        let (mut offset, mut position) = (0, 1);
        for pick in &mut picks {
            let Pick::Input(at @ 1..) = *pick else { continue };
            match width(&kept[at - 1]) {
                Some(width) => (*pick, offset) = (Pick::Packed(offset), offset + width),
                None => (*pick, position) = (Pick::Input(position + 1), position + 1),
            }
        }
        let count = packed.len();
        (Self(picks), [packed, others].concat(), count)
    }

    /// For a payload that has so many other `columns` between its id and those of [`plan`](Self::plan).
    pub fn after(mut self, columns: usize) -> Self {
        for pick in &mut self.0 {
            if let Pick::Input(at @ 1..) = pick {
                *at += columns;
            }
        }
        self
    }

    /// Whether the query uses the function's own column at this position.
    pub fn uses_added(&self, column: usize) -> bool {
        self.0.iter().any(|pick| matches!(pick, Pick::Added(used) if *used == column))
    }

    /// Without `added` columns, they are NULL.
    pub fn batch(
        &self,
        schema: &SchemaRef,
        payload: &Payload,
        added: Option<&[ArrayRef]>,
    ) -> Result<RecordBatch> {
        let columns =
            self.0.iter().zip(schema.fields()).map(|(&pick, field)| match (pick, added) {
                _ if field.name() == ROW_NUMBER => Ok(payload.ids().clone()),
                (Pick::Input(column), _) => Ok(payload.0[column].clone()),
                (Pick::Packed(offset), _) => unpack(&payload.0[1], offset, field.data_type()),
                (Pick::Added(column), Some(added)) => Ok(added[column].clone()),
                (Pick::Added(_), None) => Ok(new_null_array(field.data_type(), payload.len())),
            });
        result_batch(schema, payload.len(), columns)
    }

    /// Streams one [`batch`](Self::batch).
    pub fn emit_batch(
        &self,
        partition: &Partition,
        payload: &Payload,
        added: Option<&[ArrayRef]>,
    ) -> Result<()> {
        partition.emit(vec![self.batch(&partition.result_schema(), payload, added)?])
    }

    /// Streams rows whose own columns are at `positions` in `results`.
    pub fn emit(
        &self,
        partition: &Partition,
        workspace: Workspace,
        payload: &Payload,
        positions: &UInt32Array,
        results: &[ArrayRef],
    ) -> Result<()> {
        let row_bytes = payload.widest() + results.len() * size_of::<f64>();
        let step = (workspace.wave_bytes() / row_bytes).clamp(1, partition.batch_size());
        for first in (0..payload.len()).step_by(step) {
            // Taken and not sliced, so that a batch holds no other's lists or text.
            let rows =
                UInt32Array::from_iter_values(first as u32..payload.len().min(first + step) as u32);
            let added = take_arrays(results, &take(positions, &rows, None)?, None)?;
            self.emit_batch(partition, &payload.take(&rows)?, Some(&added))?;
        }
        Ok(())
    }

    pub fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        unmatched
            .drain(partition)
            .try_for_each(|payload| self.emit_batch(partition, &payload?, None))
    }
}
