//! The neighbours found so far for one slice of a cell's rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::{FieldRef, Float64Type, SchemaRef, UInt32Type, UInt64Type};
use datafusion::error::Result;
use pknn_kernels::Neighbors;

use crate::input::id_order;
use crate::lanes::{Block, Columns};

pub(super) struct Found {
    /// Rows of the cell.
    pub queries: ScalarBuffer<u32>,
    /// The positions in `queries` whose bounds cross another cell.
    pub unfinished: ScalarBuffer<u32>,
    /// Where each query's list starts, and then where the last one ends.
    offsets: ScalarBuffer<u64>,
    neighbor_ids: ArrayRef,
    distances: ScalarBuffer<f64>,
}

impl Found {
    pub fn new(slice: &[Range<usize>], neighbors: Neighbors, cell_ids: &ArrayRef) -> Result<Self> {
        let mut queries = Vec::with_capacity(neighbors.ends.len());
        slice.iter().for_each(|run| queries.extend(run.start as u32..run.end as u32));
        Ok(Self {
            queries: queries.into(),
            unfinished: Vec::new().into(),
            offsets: [0].into_iter().chain(neighbors.ends.iter().map(|&end| end as u64)).collect(),
            neighbor_ids: take(cell_ids, &UInt32Array::from(neighbors.rows), None)?,
            distances: neighbors.distances.into(),
        })
    }

    fn list(&self, position: usize) -> Range<usize> {
        self.offsets[position] as usize..self.offsets[position + 1] as usize
    }

    /// The radius of a query's bound: infinite until it has k neighbours.
    pub fn k_distance(&self, position: usize, k: usize) -> f64 {
        self.distances[self.list(position)].get(k - 1).copied().unwrap_or(f64::INFINITY)
    }

    /// Keeps the best k of each unfinished query's list and its list in `more`.
    pub fn merge(self, more: &Neighbors, more_ids: &ArrayRef, k: usize) -> Result<Self> {
        if more.rows.is_empty() {
            return Ok(self);
        }
        let by_id = id_order(&self.neighbor_ids, more_ids)?;
        let mut additions = self.unfinished.iter().zip(more.lists()).peekable();
        let (mut offsets, mut picks, mut distances) = (vec![0], Vec::new(), Vec::new());
        for position in 0..self.queries.len() {
            let mut old = self.list(position);
            let mut new = additions
                .next_if(|&(&unfinished, _)| unfinished as usize == position)
                .map_or(0..0, |(_, list)| list);
            for _ in 0..k.min(old.len() + new.len()) {
                let old_is_nearer = || {
                    let order = self.distances[old.start].total_cmp(&more.distances[new.start]);
                    order.then_with(|| by_id(old.start, more.rows[new.start] as usize)).is_le()
                };
                if new.is_empty() || (!old.is_empty() && old_is_nearer()) {
                    picks.push((0, old.start));
                    distances.push(self.distances[old.start]);
                    old.start += 1;
                } else {
                    picks.push((1, more.rows[new.start] as usize));
                    distances.push(more.distances[new.start]);
                    new.start += 1;
                }
            }
            offsets.push(picks.len() as u64);
        }
        drop(additions);
        let neighbor_ids = interleave(&[&self.neighbor_ids, more_ids], &picks)?;
        Ok(Self { offsets: offsets.into(), neighbor_ids, distances: distances.into(), ..self })
    }

    /// `columns` are positions in `id, neighbor_id, rank, distance`.
    pub fn to_batch(
        &self,
        cell_ids: &ArrayRef,
        columns: &[usize],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let pairs = self.distances.len();
        let lengths = || self.offsets.windows(2).map(|list| (list[1] - list[0]) as usize);
        let column = |(&column, field): (&usize, &FieldRef)| {
            let array: ArrayRef = match column {
                0 => {
                    let mut rows = Vec::with_capacity(pairs);
                    self.queries
                        .iter()
                        .zip(lengths())
                        .for_each(|(&row, length)| rows.resize(rows.len() + length, row));
                    take(cell_ids, &UInt32Array::from(rows), None)?
                }
                1 => self.neighbor_ids.clone(),
                2 => {
                    let mut ranks = Vec::with_capacity(pairs);
                    lengths().for_each(|length| ranks.extend(1..length as i64 + 1));
                    Arc::new(Int64Array::from(ranks))
                }
                _ => Arc::new(Float64Array::new(self.distances.clone(), None)),
            };
            cast(&array, field.data_type())
        };
        let arrays = columns.iter().zip(schema.fields()).map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(pairs));
        Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
    }
}

impl Block for Found {
    fn columns(&self) -> Vec<ArrayRef> {
        vec![
            Arc::new(UInt32Array::new(self.queries.clone(), None)),
            Arc::new(UInt32Array::new(self.unfinished.clone(), None)),
            Arc::new(UInt64Array::new(self.offsets.clone(), None)),
            self.neighbor_ids.clone(),
            Arc::new(Float64Array::new(self.distances.clone(), None)),
        ]
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            queries: columns.values::<UInt32Type>()?,
            unfinished: columns.values::<UInt32Type>()?,
            offsets: columns.values::<UInt64Type>()?,
            neighbor_ids: columns.array()?,
            distances: columns.values::<Float64Type>()?,
        })
    }
}
