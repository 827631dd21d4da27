//! Turns queries and their neighbours into batches of the result.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use pknn_udfs::neighbors::{NeighborsCall, Origin};
use serde::{Deserialize, Serialize};

use crate::common::result_batch;
use crate::rows::{Payload, Unmatched};
use crate::runtime::Partition;
use crate::search::{Found, Kept, Pairs, position_among, queries_of};

/// Where a column's values are; numbers are positions in the [`Payload`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Pick {
    Query(usize),
    Neighbor(usize),
    Rank,
    Distance,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    picks: Vec<Pick>,
    pub neighbor_columns: usize,
    pub keeps_unmatched: bool,
}

impl Output {
    /// `columns` are those of the result that the query uses. The payloads also get the columns that are `tested`.
    pub fn plan(
        call: &NeighborsCall,
        columns: &[usize],
        tested: impl Iterator<Item = Origin>,
    ) -> (Self, Kept) {
        let (mut kept, origins) =
            (Kept::default(), columns.iter().map(|&column| call.origins[column]));
        // A neighbour's columns come first, so that support rows can leave the others behind.
        for origin in origins.clone().chain(tested) {
            if let Origin::Neighbor(column) = origin {
                position_among(&mut kept.base, column);
            }
        }
        let neighbor_columns = 1 + kept.base.len();
        let picks = origins.map(|origin| match origin {
            Origin::Query(_) => Pick::Query(kept.position(&call.space, origin)),
            Origin::Neighbor(_) => Pick::Neighbor(kept.position(&call.space, origin)),
            Origin::NearestPoint => Pick::Neighbor(neighbor_columns),
            Origin::Rank => Pick::Rank,
            Origin::Distance => Pick::Distance,
        });
        (
            Self {
                picks: picks.collect(),
                neighbor_columns,
                keeps_unmatched: call.keeps_unmatched,
            },
            kept,
        )
    }

    /// Each list's ranks start at `first_rank`.
    pub fn batches(
        &self,
        schema: &SchemaRef,
        queries: &Payload,
        slice: &[Range<usize>],
        found: &Found,
        first_rank: i64,
    ) -> Result<Vec<RecordBatch>> {
        let lists = || queries_of(slice).map(|query| query as u32).zip(found.lists());
        let rows = || {
            let mut rows = Vec::with_capacity(found.len());
            lists().for_each(|(query, list)| rows.resize(list.end, query));
            rows.into()
        };
        let ranks = || {
            let length = found.ends.first().copied().unwrap_or(0);
            if found.lists().all(|list| list.len() == length) {
                let ranks = Vec::from_iter((first_rank..).take(length));
                return ranks.repeat(found.ends.len()).into();
            }
            let mut ranks = Vec::with_capacity(found.len());
            found.lists().for_each(|list| ranks.extend(first_rank..first_rank + list.len() as i64));
            ranks.into()
        };
        let mut batches = vec![self.of_pairs(schema, queries, &found.pairs, rows, ranks)?];
        if self.keeps_unmatched {
            let unmatched = lists().filter(|(_, list)| list.is_empty()).map(|(query, _)| query);
            batches.push(
                self.unmatched(schema, &queries.take(&UInt32Array::from_iter_values(unmatched))?)?,
            );
        }
        Ok(batches)
    }

    /// `rows` gives each pair's among the `queries`. It and `ranks` are called only if needed.
    pub fn of_pairs(
        &self,
        schema: &SchemaRef,
        queries: &Payload,
        pairs: &Pairs,
        rows: impl FnOnce() -> UInt32Array,
        ranks: impl Fn() -> Int64Array,
    ) -> Result<RecordBatch> {
        let rows = LazyCell::new(rows);
        self.batch(schema, pairs.distances.len(), |pick, _| {
            Ok(match pick {
                Pick::Query(position) => take(&queries.0[position], &*rows, None)?,
                Pick::Neighbor(position) => pairs.payload.0[position].clone(),
                Pick::Rank => Arc::new(ranks()),
                Pick::Distance => Arc::new(Float64Array::new(pairs.distances.clone(), None)),
            })
        })
    }

    pub fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        if !self.keeps_unmatched {
            return Ok(());
        }
        let schema = partition.result_schema();
        unmatched
            .drain(partition)
            .try_for_each(|payload| partition.emit(vec![self.unmatched(&schema, &payload?)?]))
    }

    pub fn unmatched(&self, schema: &SchemaRef, queries: &Payload) -> Result<RecordBatch> {
        self.batch(schema, queries.len(), |pick, data_type| {
            Ok(match pick {
                Pick::Query(position) => queries.0[position].clone(),
                _ => new_null_array(data_type, queries.len()),
            })
        })
    }

    fn batch(
        &self,
        schema: &SchemaRef,
        rows: usize,
        mut column: impl FnMut(Pick, &DataType) -> Result<ArrayRef>,
    ) -> Result<RecordBatch> {
        let types = schema.fields().iter().map(|field| field.data_type());
        result_batch(
            schema,
            rows,
            self.picks.iter().zip(types).map(|(&pick, data_type)| column(pick, data_type)),
        )
    }
}
