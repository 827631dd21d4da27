//! Lightest edges through an index that knows nothing of components.
//!
//! A seeker of a small component looks past its own rows. For the others, the rows are cut into pieces between
//! components, and each piece is indexed and treated the same way, so no pair is tried twice.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::UInt32Type;
use datafusion::error::Result;
use pknn_kernels::index::{Ceilings, Reached, Seekers, Vertices};
use pknn_kernels::{Kernel, Neighbors, Wanted};
use rayon::prelude::*;

use super::{Arranged, Asked, DISTANCES_COMPUTED, IndexedRows, queries_at_once};
use crate::rows::{Coordinates, Payload, Rows};
use crate::runtime::Partition;

/// So many rows of its own component are no hindrance to a seeker.
const FEW_ROWS: usize = 32;
const PIECES: usize = 8;
const FIRST_K: usize = 4;
const MOST_PAIRS: usize = 1 << 15;
/// A search goes so far past the ceiling, since a higher floor may spare the row the next round. Beyond so many core
/// distances it does not: there lies another cluster, all of whose rows are about equally far.
const OVERSHOOT: f64 = 1.1;
const MOST_CORES: f64 = 1.5;
/// Among many seekers, one in so many goes ahead to lower the ceilings.
const SCOUTING: usize = 64;

pub(super) struct Sweep<'a> {
    pub partition: &'a Partition<'a>,
    pub cell: &'a IndexedRows,
    pub held: Vertices<'a>,
    pub queries: &'a Coordinates,
    pub seekers: Seekers<'a>,
    pub ceilings: &'a Ceilings,
}

/// One of the seekers, with what it has found so far.
struct Seeker {
    row: u32,
    component: u32,
    reached: Reached,
}

impl Sweep<'_> {
    /// Among these `rows` of the cell, which its own index may serve.
    pub fn run(&self, rows: Range<usize>, is_indexed: bool) -> Result<Vec<Reached>> {
        let components = self.seekers.vertices.components;
        let seeker = |&row: &u32| Seeker {
            row,
            component: components[row as usize],
            reached: Reached::NOTHING,
        };
        let mut seekers = Vec::from_iter(self.seekers.rows.iter().map(seeker));
        let mut rows = Vec::from_iter(rows.map(|row| (self.held.components[row], row as u32)));
        rows.sort_unstable();
        let mut all = Vec::from_iter(&mut seekers);
        // Those of one component pass over the same blocks.
        all.sort_by_key(|it| if is_indexed { 0 } else { it.component });
        if all.len() > SCOUTING * SCOUTING {
            self.across(
                &rows,
                all.iter_mut().step_by(SCOUTING).map(|it| &mut **it).collect(),
                is_indexed,
            )?;
        }
        self.across(&rows, all, is_indexed)?;
        Ok(seekers.into_iter().map(|it| it.reached).collect())
    }

    /// `rows` are sorted, and follow their components.
    fn across(
        &self,
        rows: &[(u32, u32)],
        seekers: Vec<&mut Seeker>,
        is_indexed: bool,
    ) -> Result<()> {
        let is_hindered = |seeker: &&mut Seeker| {
            let first = rows.partition_point(|it| it.0 < seeker.component);
            rows.get(first + FEW_ROWS).is_some_and(|it| it.0 == seeker.component)
        };
        let (mut hindered, free): (Vec<_>, Vec<_>) = seekers.into_iter().partition(is_hindered);
        if is_indexed {
            self.widen(self.cell, None, free)?;
        } else if !free.is_empty() {
            let (numbers, metric) =
                (UInt32Array::from_iter_values(rows.iter().map(|it| it.1)), self.cell.metric);
            let coordinates = self.cell.rows().coordinates.take(&numbers)?;
            let piece = Rows { coordinates, payload: Payload(vec![Arc::new(numbers)]) };
            let piece = IndexedRows::open(
                Arranged::new(piece, metric, Kernel::for_scans(metric))?,
                metric,
            )?;
            self.widen(
                &piece,
                Some(piece.rows().payload.ids().as_primitive::<UInt32Type>().values()),
                free,
            )?;
        }
        if hindered.is_empty() || rows[0].0 == rows[rows.len() - 1].0 {
            return Ok(());
        }
        let (mut start, mut end) = (0, 0);
        for component in rows.chunk_by(|a, b| a.0 == b.0) {
            if end > start && end - start + component.len() > rows.len() / PIECES {
                self.across(
                    &rows[start..end],
                    hindered.iter_mut().map(|it| &mut **it).collect(),
                    false,
                )?;
                start = end;
            }
            end += component.len();
        }
        self.across(&rows[start..], hindered, false)
    }

    fn radius(&self, seeker: &Seeker) -> f64 {
        let (ceiling, core) =
            (self.ceilings.of(seeker.component), self.seekers.vertices.cores[seeker.row as usize]);
        (OVERSHOOT * ceiling)
            .min(MOST_CORES * core)
            .max(ceiling)
            .min(seeker.reached.weight)
            .max(0.0)
    }

    /// Asks for ever more neighbours. `numbers` gives the cell's row for each of the index's.
    fn widen(
        &self,
        index: &IndexedRows,
        numbers: Option<&[u32]>,
        mut seekers: Vec<&mut Seeker>,
    ) -> Result<()> {
        let mut k = FIRST_K;
        while !seekers.is_empty() {
            let step = queries_at_once(self.queries.dims()).min(MOST_PAIRS.div_ceil(k));
            let are_done =
                seekers.par_chunks_mut(step).map(|some| self.search(index, numbers, some, k));
            let mut are_done = are_done.collect::<Result<Vec<_>>>()?.into_iter().flatten();
            seekers.retain(|_| are_done.next() == Some(false));
            k *= 16;
        }
        Ok(())
    }

    /// Returns whether each seeker's list was long enough.
    fn search(
        &self,
        index: &IndexedRows,
        numbers: Option<&[u32]>,
        seekers: &mut [&mut Seeker],
        k: usize,
    ) -> Result<Vec<bool>> {
        self.partition.check_cancelled()?;
        let coordinates = &self.queries.take(&seekers.iter().map(|it| it.row).collect())?;
        let (radii, mut found) =
            (Vec::from_iter(seekers.iter().map(|it| self.radius(it))), Neighbors::default());
        let asked =
            Asked { coordinates, rows: 0..seekers.len(), radii: Some(&radii), is_own: false };
        index
            .search(asked, Wanted::nearest(k), &mut found)
            .expect("lists of at most k have no limit");
        self.partition.count(DISTANCES_COMPUTED, found.distances_computed as usize);

        let review = |((seeker, list), radius): ((&mut &mut Seeker, Range<usize>), f64)| {
            let Seeker { row, component, reached } = &mut **seeker;
            let core = self.seekers.vertices.cores[*row as usize];
            for at in list.clone() {
                let other =
                    numbers.map_or(found.rows[at], |numbers| numbers[found.rows[at] as usize]);
                if self.held.components[other as usize] != *component {
                    let weight = found.distances[at].max(core).max(self.held.cores[other as usize]);
                    reached.floor = reached.floor.min(weight);
                    if weight <= self.ceilings.of(*component)
                        && reached.offer(weight, other, self.held)
                    {
                        self.ceilings.lower(*component, weight);
                    }
                }
            }
            let rest = if list.len() < k { radius } else { found.distances[list.end - 1] };
            let is_done = list.len() < k || rest.max(core) > self.ceilings.of(*component);
            if is_done {
                reached.floor = reached.floor.min(rest);
            }
            is_done
        };
        Ok(seekers.iter_mut().zip(found.lists()).zip(radii).map(review).collect())
    }
}
