//! Brings the rows of each component to one cell.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, LargeBinaryArray, LargeBinaryBuilder, UInt32Array,
};
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::{DataType, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use pknn_kernels::random::hash;
use serde::{Deserialize, Serialize};

use crate::functions::density::dbscan::take_clusters;
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::locations::{key, take_members};
use crate::search::{CellId, Search, indexed};

const LENGTH_BYTES: usize = size_of::<u32>();

/// Rows of components. A row's *rank* is bytes that sort by component, and then as rows are taken.
pub(super) struct Ranked {
    pub ranks: LargeBinaryArray,
    pub rows: Rows,
}

block!(Ranked { ranks, rows });

impl Ranked {
    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let ranks = take(&self.ranks, &UInt32Array::from(rows.clone()), None)?.as_binary().clone();
        Ok(Self { ranks, rows: self.rows.take(rows)? })
    }

    /// The start of a rank: the group's key after its length, and the cluster.
    pub fn component(&self, row: usize) -> &[u8] {
        &self.ranks.value(row)
            [..LENGTH_BYTES + self.rows.coordinates.key(row).len() + size_of::<i64>()]
    }
}

/// The rows that have no other within the distance.
pub(super) fn alone(cell: CellId) -> Mailbox<Payload> {
    mailbox!("alone").cell(cell.0)
}

pub(super) fn gathered(cell: CellId) -> Mailbox<Ranked> {
    mailbox!("components").cell(cell.0)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct GatherComponents {
    pub search: Search,
    pub prefers: bool,
}

impl Step for GatherComponents {
    const NAME: &str = "GatherComponentsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (directory, bytes) = (&self.search.directory, self.search.workspace.wave_bytes());
        directory.for_each_cell(partition, |partition, home| {
            let ((clusters, _), locations) = (
                take_clusters(partition, home)?,
                partition.take_all(indexed(home))?.rows.coordinates,
            );
            let (positions, payload) = take_members(partition, home)?;
            let step = (bytes / (payload.widest() + locations.bytes() / locations.len()))
                .clamp(1, 1 << 16);
            for first in (0..payload.len() as u32).step_by(step) {
                let is_linked =
                    |&row: &u32| clusters.is_valid(positions.value(row as usize) as usize);
                let (linked, others): (Vec<_>, Vec<_>) =
                    (first..payload.len() as u32).take(step).partition(is_linked);
                if !others.is_empty() {
                    partition.keep(alone(home), &payload.take(&others.into())?)?;
                }
                let linked = UInt32Array::from(linked);
                let positions = take(&positions, &linked, None)?;
                let rows = Rows {
                    coordinates: locations.take(positions.as_primitive())?,
                    payload: payload.take(&linked)?,
                };
                let clusters = take(&clusters, &positions, None)?;
                let clusters: &Int64Array = clusters.as_primitive();
                let keys = linked.values().iter().map(|&row| key(home, row));
                let ranked = Ranked { ranks: self.ranks(&rows, clusters.values(), keys)?, rows };
                let cell_of = |(row, &cluster): (usize, &i64)| {
                    (hash(ranked.rows.coordinates.group_hash(row), cluster as u64)
                        % directory.cell_count() as u64) as u32
                };
                let to = |cell| (directory.cell(CellId(cell)).partition, gathered(CellId(cell)));
                partition.scatter(
                    clusters.values().iter().enumerate().map(cell_of),
                    to,
                    |rows| ranked.take(rows),
                )?;
            }
            Ok(())
        })
    }
}

impl GatherComponents {
    /// Ids may repeat, so a hash of the features follows them, and then a key that no other row has.
    fn ranks(
        &self,
        rows: &Rows,
        clusters: &[i64],
        keys: impl Iterator<Item = u64>,
    ) -> Result<LargeBinaryArray> {
        let preferred =
            rows.payload.0.last().filter(|_| self.prefers).map(comparable).transpose()?;
        let falling =
            preferred.map(|column| (column, SortOptions { descending: true, nulls_first: false }));
        let order =
            falling.into_iter().chain([(rows.payload.ids().clone(), SortOptions::default())]);
        let (fields, columns): (_, Vec<_>) = order
            .map(|(column, options)| {
                (SortField::new_with_options(column.data_type().clone(), options), column)
            })
            .unzip();
        let (order, hashes) = (
            RowConverter::new(fields)?.convert_columns(&columns)?,
            rows.coordinates.embedded_hashes(self.search.directory.metric),
        );
        let (mut ranks, mut rank) = (LargeBinaryBuilder::new(), Vec::new());
        for (row, key) in keys.enumerate() {
            let (group, order) = (rows.coordinates.key(row), order.row(row));
            let (length, cluster) =
                ((group.len() as u32).to_be_bytes(), clusters[row].to_be_bytes());
            rank.clear();
            [
                &length[..],
                group,
                &cluster,
                order.as_ref(),
                &hashes[row].to_be_bytes(),
                &key.to_be_bytes(),
            ]
            .into_iter()
            .for_each(|part| rank.extend(part));
            ranks.append_value(&rank);
        }
        Ok(ranks.finish())
    }
}

/// With NaN as NULL, which comes last, and with one zero.
fn comparable(column: &ArrayRef) -> Result<ArrayRef> {
    let values = if let DataType::Dictionary(_, values) = column.data_type() {
        values
    } else {
        column.data_type()
    };
    if !values.is_floating() {
        return Ok(column.clone());
    }
    let numbers = cast(column, &DataType::Float64)?;
    Ok(Arc::new(
        numbers
            .as_primitive::<Float64Type>()
            .unary_opt::<_, Float64Type>(|x| (!x.is_nan()).then_some(x + 0.0)),
    ))
}
