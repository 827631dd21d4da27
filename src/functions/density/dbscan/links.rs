//! Finds the parts that touch those of other cells, and the part of each border location.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, LargeBinaryArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::error::Result;
use pknn_kernels::density::{NO_ELEMENT, UnionFind};
use serde::{Deserialize, Serialize};

use super::cores::{Parts, core_support, parts};
use super::listed;
use crate::functions::density::names::{Name, Numberer, part_names};
use crate::functions::density::numbers::sample;
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::{
    CellId, Found, IndexedRows, Search, Sources, Sourcing, SupportRows, indexed, queries_of, whole,
};

/// For each location of a cell.
pub(super) struct Assignment {
    /// A position in its [`part_names`]; [`NO_ELEMENT`] for noise.
    pub parts: ScalarBuffer<u32>,
    pub is_core: BooleanArray,
}

block!(Assignment { parts, is_core });

pub(super) fn assignment(cell: CellId) -> Mailbox<Assignment> {
    mailbox!("assignment").cell(cell.0)
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LinkReport {
    pub links: BTreeSet<[Name; 2]>,
    pub sampled_names: Vec<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindLinks {
    search: Search,
    keeps_cells: bool,
}

impl Step for FindLinks {
    const NAME: &str = "LinksExec";
    type Report = LinkReport;

    fn run(&self, partition: &Partition) -> Result<LinkReport> {
        let (search, mut report) = (&self.search, LinkReport::default());
        search.directory.for_each_cell(partition, |partition, home| {
            let parts = partition.take_all(parts(home))?;
            let (mut of, mut joined) =
                (parts.of.to_vec(), Numberer::starting_at(parts.names.len()));
            if matches!(search.sourcing, Sourcing::Overlap(_)) {
                listed::link_across(
                    partition,
                    (search, home),
                    &parts,
                    &mut report.links,
                    (&mut of, &mut joined),
                )?;
            } else {
                let mut cell = search.read_cell(partition, home)?;
                let payload = &mut cell.arranged.rows.payload;
                *payload = parts.with_names(payload, 0..payload.len())?;
                let support = SupportRows::open(partition, search, home, core_support)?;
                let sources = Sources {
                    partition,
                    search,
                    cell: &cell,
                    support: support.as_ref(),
                    listed: None,
                };
                sources
                    .for_each_support(|cores| link(sources, &parts, cores, &mut report.links))?;
                assign_borders(sources, &parts, (&mut of, &mut joined))?;
            }
            if !self.keeps_cells {
                partition.discard(indexed(home));
            }

            let is_core =
                BooleanBuffer::collect_bool(parts.of.len(), |row| parts.of[row] != NO_ELEMENT)
                    .into();
            let joined = joined.into_names();
            let names: LargeBinaryArray =
                parts.names.iter().chain(joined.iter().map(|name| Some(&name[..]))).collect();
            report.sampled_names.extend(sample(&names, search.workspace));
            partition.keep(assignment(home), &Assignment { parts: of.into(), is_core })?;
            partition.keep(part_names(home), &names)?;
            Ok(())
        })?;
        Ok(report)
    }
}

impl FindLinks {
    pub fn new(counting: &Search, keeps_cells: bool) -> Self {
        Self {
            search: Search { is_self_join: false, neighbor_columns: 2, ..counting.clone() },
            keeps_cells,
        }
    }
}

fn names(payload: &Payload) -> &LargeBinaryArray {
    payload.0[1].as_binary()
}

/// Adds enough links to tie the cell's parts to each part of `cores` that they touch.
fn link(
    sources: Sources,
    parts: &Parts,
    cores: &IndexedRows,
    links: &mut BTreeSet<[Name; 2]>,
) -> Result<()> {
    let (Rows { coordinates, payload }, own) = (cores.rows(), parts.names.len());
    let mut foreign = Numberer::starting_at(own);
    let elements: Vec<_> =
        names(payload).iter().flatten().map(|name| foreign.number(name)).collect();
    let foreign = foreign.into_names();
    let union_find = UnionFind::new(own + foreign.len());
    sources.cell.link(
        sources.partition,
        sources.search.limits.max_distance,
        &union_find,
        &parts.of,
        Some((coordinates, &elements)),
    )?;

    links.extend(parts.links(&union_find, &foreign));
    Ok(())
}

/// Gives each border location the part of its nearest core, as numbered by `joined`. The lists here are
/// short, since a location of the fringe is not core.
fn assign_borders(
    sources: Sources,
    parts: &Parts,
    (of, joined): (&mut [u32], &mut Numberer),
) -> Result<()> {
    let rows = UInt32Array::new(parts.fringe.clone(), None);
    let fringe = Rows {
        coordinates: sources.cell.rows().coordinates.take(&rows)?,
        payload: Payload(vec![Arc::new(rows)]),
    };
    let nearest_cores = |slice: &[Range<usize>], found: Found| {
        let names = names(&found.pairs.payload).clone();
        let nearest = queries_of(slice)
            .zip(found.lists())
            .filter_map(|(query, mut list)| Some((query, list.find(|&at| names.is_valid(at))?)));
        Ok((nearest.collect::<Vec<_>>(), names))
    };
    sources.search_runs(&fringe, whole(0..fringe.len()), nearest_cores, None, |wave| {
        for (nearest, names) in wave {
            for (query, core) in nearest {
                of[parts.fringe[query] as usize] = joined.number(names.value(core));
            }
        }
        Ok(())
    })
}
