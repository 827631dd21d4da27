//! Finds each cell's core locations, and joins those within eps into parts.

use std::sync::Arc;

use arrow::array::{Array, LargeBinaryArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use datafusion::error::Result;
use pknn_kernels::density::{FIRST_LINKS, NO_ELEMENT, UnionFind};
use serde::{Deserialize, Serialize};

use super::listed;
use crate::functions::density::names::{Name, names_of};
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::locations::weights;
use crate::search::{
    Asked, CellId, DISTANCES_COMPUTED, IndexedRows, Limits, Search, Sources, Sourcing, SupportRows,
    queries_at_once, support,
};

/// A cell's sets of cores that are linked within it.
pub(super) struct Parts {
    /// For each location; [`NO_ELEMENT`] unless it is core.
    pub of: ScalarBuffer<u32>,
    pub names: LargeBinaryArray,
    /// The other locations that have one within eps.
    pub fringe: ScalarBuffer<u32>,
}

block!(Parts { of, names, fringe });

impl Parts {
    /// Of one of these parts, or of the `foreign` ones that are numbered after them.
    pub fn name<'a>(&'a self, part: usize, foreign: &'a [Name]) -> &'a [u8] {
        part.checked_sub(self.names.len())
            .map_or_else(|| self.names.value(part), |part| &foreign[part])
    }

    /// Enough links to tie together the sets of those.
    pub fn links(
        &self,
        union_find: &UnionFind,
        foreign: &[Name],
    ) -> impl Iterator<Item = [Name; 2]> {
        let roots = (0..self.names.len() + foreign.len())
            .map(|part| [part, union_find.root(part as u32) as usize]);
        roots
            .filter(|[part, root]| part != root)
            .map(|link| link.map(|part| self.name(part, foreign).into()))
    }

    /// What settles the ties of some locations, and their parts' names. `payload` are theirs.
    pub fn with_names(
        &self,
        payload: &Payload,
        rows: impl Iterator<Item = usize>,
    ) -> Result<Payload> {
        let parts: UInt32Array =
            rows.map(|row| Some(self.of[row]).filter(|&part| part != NO_ELEMENT)).collect();
        Ok(Payload(vec![payload.ids().clone(), Arc::new(take(&self.names, &parts, None)?)]))
    }
}

pub(super) fn parts(cell: CellId) -> Mailbox<Parts> {
    mailbox!("parts").cell(cell.0)
}

/// The cores among a cell's support, labelled by [`Parts::with_names`].
pub(super) fn core_support(cell: CellId) -> Mailbox<Rows> {
    mailbox!("core support").cell(cell.0)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindCores {
    pub search: Search,
    pub min_samples: u32,
    /// The same, in the units of the locations' weights.
    pub least_weight: u32,
}

impl Step for FindCores {
    const NAME: &str = "CoresExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let search = &self.search;
        search.directory.for_each_cell(partition, |partition, home| {
            let cell = search.read_cell(partition, home)?;
            if matches!(search.sourcing, Sourcing::Overlap(_)) {
                let mut lacking = vec![self.least_weight; cell.rows().len()];
                listed::count(partition, home, weights(&cell.rows().payload), &mut lacking)?;
                let found =
                    self.join(&cell, &lacking, |sets, of| listed::link(partition, home, sets, of))?;
                listed::send_names(partition, search, home, &found)?;
                return partition.keep(parts(home), &found);
            }
            let (eps, k) = (search.limits.max_distance, FIRST_LINKS.max(self.min_samples as usize));
            cell.join_own(partition, Limits::within(Some(k), eps), search.workspace)?;
            let lacking = self.count(partition, home, &cell)?;
            let found =
                self.join(&cell, &lacking, |sets, of| cell.link(partition, eps, sets, of, None))?;
            search.follow_with_rows(partition, home, core_support, |rows| {
                let cores: Vec<_> = rows
                    .iter()
                    .copied()
                    .filter(|&row| found.of[row as usize] != NO_ELEMENT)
                    .collect();
                let Rows { coordinates, payload } = cell.rows().take(cores.clone())?;
                let payload = found.with_names(&payload, cores.iter().map(|&row| row as usize))?;
                Ok((!cores.is_empty()).then_some(Rows { coordinates, payload }))
            })?;
            partition.keep(parts(home), &found)?;
            Ok(())
        })
    }
}

impl FindCores {
    /// How many more rows each location would need to be core.
    fn count(&self, partition: &Partition, home: CellId, cell: &IndexedRows) -> Result<Vec<u32>> {
        let (search, coordinates) = (&self.search, &cell.rows().coordinates);
        let (mut lacking, step) =
            (vec![self.least_weight; coordinates.len()], queries_at_once(coordinates.dims()));
        let mut count_in = |source: &IndexedRows, is_own| {
            let tasks = (0..).step_by(step).zip(lacking.chunks_mut(step));
            let tasks = tasks.filter(|(_, lacking)| lacking.iter().any(|&rows| rows > 0));
            let computed = partition.compute_each(
                tasks.collect(),
                |(first, lacking): (usize, &mut [u32])| {
                    partition.check_cancelled()?;
                    let asked = Asked {
                        coordinates,
                        rows: first..first + lacking.len(),
                        radii: None,
                        is_own,
                    };
                    Ok(source.count(
                        asked,
                        weights(&source.rows().payload),
                        search.limits.max_distance,
                        lacking,
                    ))
                },
            )?;
            partition.count(DISTANCES_COMPUTED, computed.into_iter().sum::<u64>() as usize);
            Ok(())
        };
        count_in(cell, true)?;
        let support = SupportRows::open(partition, search, home, support)?;
        Sources { partition, search, cell, support: support.as_ref(), listed: None }
            .for_each_support(|chunk| count_in(chunk, false))?;
        Ok(lacking)
    }

    /// `link` joins the elements of the locations that are within eps.
    fn join(
        &self,
        cell: &IndexedRows,
        lacking: &[u32],
        link: impl FnOnce(&UnionFind, &[u32]) -> Result<()>,
    ) -> Result<Parts> {
        let Rows { payload, .. } = cell.rows();
        // A location that stands for no rows must link no clusters.
        let lacking = Vec::from_iter(
            lacking
                .iter()
                .zip(weights(payload))
                .map(|(&rest, &own)| if own == 0 && rest == 0 { 1 } else { rest }),
        );
        let mut of: Vec<_> = (0..)
            .zip(&lacking)
            .map(|(row, &rest)| if rest == 0 { row } else { NO_ELEMENT })
            .collect();
        let union_find = UnionFind::new(of.len());
        link(&union_find, &of)?;

        let (by_id, mut lowest) = (payload.id_order(payload)?, Vec::new());
        for row in (0..of.len()).filter(|&row| lacking[row] == 0) {
            // A root is the first row of its set.
            let root = union_find.root(row as u32) as usize;
            if root == row {
                of[row] = lowest.len() as u32;
                lowest.push(row as u32);
                continue;
            }
            of[row] = of[root];
            let lowest = &mut lowest[of[row] as usize];
            if by_id(row, *lowest as usize).is_lt() {
                *lowest = row as u32;
            }
        }
        let rows = (0..).zip(lacking.iter().zip(weights(payload)));
        let fringe = rows.filter(|&(_, (&rest, &own))| rest > 0 && rest + own < self.least_weight);
        Ok(Parts {
            of: of.into(),
            names: names_of(cell.rows(), &lowest.into())?,
            fringe: fringe.map(|(row, _)| row).collect(),
        })
    }
}
