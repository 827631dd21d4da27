//! Cores and links where an approximate search has listed the pairs.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{Array, LargeBinaryArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use pknn_kernels::density::{NO_ELEMENT, UnionFind};

use super::cores::Parts;
use crate::functions::density::names::{Name, Numberer};
use crate::runtime::{Keyed, Mailbox, Partition, mailbox};
use crate::search::lists::{Edges, listed};
use crate::search::locations::{cell_and_position, key, weights};
use crate::search::{CellId, Search};

/// For the cores of other cells that are in a cell's lists, the names of their parts.
fn core_names(cell: CellId) -> Mailbox<Keyed<LargeBinaryArray>> {
    mailbox!("core names").cell(cell.0)
}

/// Each edge's query, with its neighbour's key.
fn ends(edges: &Edges) -> impl Iterator<Item = (usize, u64)> {
    edges.queries.iter().zip(&edges.keys).map(|(&query, &key)| (query as usize, key))
}

/// Takes each location's own weight, and those of its list, off what it is `lacking`.
pub(super) fn count(
    partition: &Partition,
    home: CellId,
    own: &[u32],
    lacking: &mut [u32],
) -> Result<()> {
    lacking.iter_mut().zip(own).for_each(|(rest, &weight)| *rest = rest.saturating_sub(weight));
    for edges in partition.read(listed(home)) {
        let edges = edges?;
        for ((query, _), &weight) in ends(&edges).zip(weights(&edges.pairs.payload)) {
            lacking[query] = lacking[query].saturating_sub(weight);
        }
    }
    Ok(())
}

/// Joins the `elements` of the cell's own locations.
pub(super) fn link(
    partition: &Partition,
    home: CellId,
    union_find: &UnionFind,
    elements: &[u32],
) -> Result<()> {
    for edges in partition.read(listed(home)) {
        for (query, (cell, row)) in
            ends(&edges?).map(|(query, key)| (query, cell_and_position(key)))
        {
            if cell == home && elements[query] != NO_ELEMENT && elements[row] != NO_ELEMENT {
                union_find.join(elements[query], elements[row]);
            }
        }
    }
    Ok(())
}

pub(super) fn send_names(
    partition: &Partition,
    search: &Search,
    home: CellId,
    parts: &Parts,
) -> Result<()> {
    search.follow_support(partition, home, core_names, |rows| {
        let cores = || rows.iter().filter(|&&row| parts.of[row as usize] != NO_ELEMENT);
        let names = take(
            &parts.names,
            &UInt32Array::from_iter_values(cores().map(|&row| parts.of[row as usize])),
            None,
        )?;
        let (keys, values) = (cores().map(|&row| key(home, row)).collect(), names.to_data().into());
        Ok((!names.is_empty()).then_some(Keyed { keys, values }))
    })
}

/// Adds enough `links` to tie the cell's parts to those of other cells that they touch. Gives each border
/// location the part of its nearest core, as numbered by `joined`.
pub(super) fn link_across(
    partition: &Partition,
    (search, home): (&Search, CellId),
    parts: &Parts,
    links: &mut BTreeSet<[Name; 2]>,
    (of, joined): (&mut [u32], &mut Numberer),
) -> Result<()> {
    for edges in partition.drain_chunks(listed(home), search.workspace.chunk_bytes()) {
        let (edges, mut foreign) = (edges?, Numberer::starting_at(parts.names.len()));
        let needed = edges.keys.iter().filter(|&&key| cell_and_position(key).0 != home);
        let mut elements: HashMap<_, _> = needed.map(|&key| (key, NO_ELEMENT)).collect();
        for named in search.followed(partition, home, core_names) {
            let named = named?;
            for (key, name) in named.keys.iter().zip(named.values.iter().flatten()) {
                elements.entry(*key).and_modify(|element| *element = foreign.number(name));
            }
        }
        let foreign = foreign.into_names();
        let union_find = UnionFind::new(parts.names.len() + foreign.len());
        for (query, key) in ends(&edges) {
            let other =
                elements.get(&key).copied().unwrap_or_else(|| parts.of[cell_and_position(key).1]);
            match (parts.of[query], other) {
                (_, NO_ELEMENT) => {}
                (NO_ELEMENT, _) if of[query] == NO_ELEMENT => {
                    of[query] = joined.number(parts.name(other as usize, &foreign))
                }
                (NO_ELEMENT, _) => {}
                (own, _) => {
                    union_find.join(own, other);
                }
            }
        }
        links.extend(parts.links(&union_find, &foreign));
    }
    partition.discard(core_names(home));
    Ok(())
}
