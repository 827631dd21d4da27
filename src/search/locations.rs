//! Indexes each cell by its locations, and sets the rows aside until their results are known.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, DynComparator, NullArray, StructArray, UInt32Array, UInt64Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{UInt32Type, UInt64Type};
use datafusion::error::Result;
use pknn_kernels::Metric;

use serde::{Deserialize, Serialize};

use crate::rows::{Coordinates, Payload, PerRow, Role, Rows};
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::cells::{Arranged, CellId};
use crate::search::{Search, indexed};

/// A location's payload is what settles its ties, its key, and its weight.
pub(crate) const PAYLOAD_COLUMNS: usize = 3;
const KEY: usize = 1;
const WEIGHT: usize = 2;

/// Names a position in a cell among those of all cells.
pub(crate) fn key(cell: CellId, position: u32) -> u64 {
    u64::from(cell.0) << 32 | u64::from(position)
}

pub(crate) fn cell_and_position(key: u64) -> (CellId, usize) {
    (CellId((key >> 32) as u32), key as u32 as usize)
}

pub(crate) fn keys(payload: &Payload) -> &ScalarBuffer<u64> {
    payload.0[KEY].as_primitive::<UInt64Type>().values()
}

/// How many rows each location counts for.
pub(crate) fn weights(payload: &Payload) -> &ScalarBuffer<u32> {
    payload.0[WEIGHT].as_primitive::<UInt32Type>().values()
}

/// What stands for the rows at one location.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Representative {
    /// Their count.
    Count,
    /// Their count and lowest id.
    CountAndId,
    /// Their lowest id, and their weight in these units for each 1, up to that `most`.
    WeightAndId { units: u32, most: u32 },
    /// The k + 1 lowest ids, each a location of weight 1. The other rows share the last one's result.
    Ids,
}

struct Members {
    positions: UInt32Array,
    payload: Payload,
}

block!(Members { positions, payload });

fn members(cell: CellId) -> Mailbox<Members> {
    mailbox!("members").cell(cell.0)
}

/// A cell's rows, each with the position of its location.
pub(crate) fn take_members(partition: &Partition, home: CellId) -> Result<(UInt32Array, Payload)> {
    let Members { positions, payload } = partition.take_all(members(home))?;
    Ok((positions, payload))
}

/// The positions and ids of a cell's rows, which stay. Where those are not in the result, the lowest id
/// of each location stands in, so it must have one.
pub(crate) fn read_ids(
    partition: &Partition,
    search: &Search,
    home: CellId,
) -> Result<(UInt32Array, ArrayRef)> {
    if partition.holds(members(home)) {
        let Members { positions, payload } = partition.read_all(members(home))?;
        return Ok((positions, payload.ids().clone()));
    }
    let ids =
        search.read_arranged(partition, home)?.rows.payload.ids().as_struct().column(0).clone();
    Ok((UInt32Array::from_iter_values(0..ids.len() as u32), ids))
}

/// Streams a cell's rows, given the `results` of its locations.
pub(crate) fn emit_members(
    partition: &Partition,
    search: &Search,
    home: CellId,
    output: &PerRow,
    results: &[ArrayRef],
) -> Result<()> {
    let (positions, payload) = take_members(partition, home)?;
    output.emit(partition, search.workspace, &payload, &positions, results)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Collapse {
    pub search: Search,
    pub representative: Representative,
    /// Whether the rows are in the result.
    pub keeps_members: bool,
    /// The columns that a condition reads, which then follow the weight. Every row is then a location.
    pub carried: Vec<usize>,
}

impl Step for Collapse {
    const NAME: &str = "LocationsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let directory = &self.search.directory;
        directory.for_each_cell(partition, |partition, home| {
            let rows = partition.take_all(directory.cell(home).routed())?;
            let (locations, positions) = partition.compute(|| self.arrange(home, &rows))?;
            self.search.keep_cell(partition, indexed(home), &locations)?;
            if self.keeps_members {
                self.search.keep_cell(
                    partition,
                    members(home),
                    &Members { positions, payload: rows.payload },
                )?;
            }
            Ok(())
        })
    }
}

impl Collapse {
    /// Also returns the position of each row's location.
    fn arrange(&self, home: CellId, rows: &Rows) -> Result<(Arranged, UInt32Array)> {
        let directory = &self.search.directory;
        let hashes = rows.coordinates.embedded_hashes(directory.metric);
        let copies = if self.search.condition.is_some() {
            Vec::new()
        } else {
            copies(&rows.coordinates, directory.metric, &hashes)
        };
        let (standing, weights) =
            self.choose(copies, &rows.coordinates, rows.payload.id_order(&rows.payload)?);
        let order: ArrayRef = match self.representative {
            Representative::Count => Arc::new(NullArray::new(rows.len())),
            // Ids may repeat, and then a tie must still fall the same way in any cell.
            _ => Arc::new(StructArray::try_from(vec![
                ("id", rows.payload.ids().clone()),
                ("place", Arc::new(UInt64Array::from(hashes)) as _),
            ])?),
        };
        // Until the locations are arranged, their rows' numbers stand in for their keys.
        let all = 0..rows.len() as u32;
        let mut payload = Payload(vec![
            order,
            Arc::new(UInt32Array::from_iter_values(all.clone())),
            Arc::new(UInt32Array::from(weights)),
        ]);
        payload.0.extend(self.carried.iter().map(|&at| rows.payload.0[at].clone()));
        let chosen = all.filter(|&row| standing[row as usize] == row).collect();
        let locations =
            Rows { coordinates: rows.coordinates.without_weights(), payload }.subset(chosen)?;
        let mut locations = self.search.arranged(locations, Role::Base)?;

        let (numbers, mut positions) = (&mut locations.rows.payload.0[KEY], vec![0; rows.len()]);
        for (position, &row) in (0..).zip(numbers.as_primitive::<UInt32Type>().values()) {
            positions[row as usize] = position;
        }
        *numbers = Arc::new(UInt64Array::from_iter_values(
            (0..numbers.len() as u32).map(|position| key(home, position)),
        ));
        Ok((
            locations,
            UInt32Array::from_iter_values(standing.into_iter().map(|row| positions[row as usize])),
        ))
    }

    /// The row that stands for each row, and the weight of each that stands.
    fn choose(
        &self,
        mut copies: Vec<(u32, u32)>,
        rows: &Coordinates,
        by_id: DynComparator,
    ) -> (Vec<u32>, Vec<u32>) {
        let mut standing = Vec::from_iter(0..rows.len() as u32);
        let (mut weights, most) = match self.representative {
            Representative::WeightAndId { units, most } => {
                let in_units =
                    |row| ((rows.weight(row) * f64::from(units)).ceil() as u32).min(most);
                ((0..rows.len()).map(in_units).collect(), most)
            }
            _ => (vec![1; rows.len()], u32::MAX),
        };
        copies.sort_unstable();
        let mut pile = Vec::new();
        for copies in copies.chunk_by(|a, b| a.0 == b.0) {
            pile.clear();
            pile.extend(copies.iter().map(|&(_, row)| row).chain([copies[0].0]));
            let (kept, weight) = match self.representative {
                Representative::Ids => (pile.len().min(self.search.limits.k.unwrap_or(0) + 1), 1),
                _ => (
                    1,
                    pile.iter()
                        .fold(0, |sum: u32, &row| sum.saturating_add(weights[row as usize]))
                        .min(most),
                ),
            };
            let (_, &mut last, others) =
                pile.select_nth_unstable_by(kept - 1, |&a, &b| by_id(a as usize, b as usize));
            others.iter().for_each(|&row| standing[row as usize] = last);
            weights[last as usize] = weight;
        }
        (standing, weights)
    }
}

/// Each row that equals an earlier one of its group, after the first such.
pub(super) fn copies(coordinates: &Coordinates, metric: Metric, hashes: &[u64]) -> Vec<(u32, u32)> {
    const FREE: u32 = u32::MAX;
    let mut firsts = vec![FREE; (2 * coordinates.len()).next_power_of_two()];
    let (mask, stored) = (firsts.len() - 1, coordinates.stored(metric));
    let (mut copies, mut scratch, mut other_scratch) = (Vec::new(), Vec::new(), Vec::new());
    for (row, &hash) in hashes.iter().enumerate() {
        let mut slot = (hash ^ coordinates.group_hash(row)) as usize & mask;
        let mut differs = |first: usize| {
            hashes[first] != hash
                || coordinates.key(first) != coordinates.key(row)
                || stored.row(first, &mut other_scratch) != stored.row(row, &mut scratch)
                || coordinates.sparse().is_some_and(|rows| rows.row(first) != rows.row(row))
        };
        while firsts[slot] != FREE && differs(firsts[slot] as usize) {
            slot = (slot + 1) & mask;
        }
        match firsts[slot] {
            FREE => firsts[slot] = row as u32,
            first => copies.push((first, row as u32)),
        }
    }
    copies
}
