//! Names some nodes of the condensed tree by their lowest ids, and numbers them in each group.

use std::cell::LazyCell;

use arrow::array::{UInt32Array, make_comparator};
use arrow::compute::take;
use datafusion::error::Result;
use pknn_kernels::hierarchy::NO_NODE;
use serde::{Deserialize, Serialize};

use super::condense::places;
use crate::functions::density::names::{group_of, name, sort_keys};
use crate::runtime::{Coordinator, Partition, Step};
use crate::search::Search;
use crate::search::locations::read_ids;

/// Some nodes' names, one after another.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Names {
    /// Each with the length of its name.
    nodes: Vec<(u32, u32)>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

/// Asks for the names of the nodes that are `owners`, each of the rows that leave some nodes.
pub(super) async fn find_names(
    coordinator: &Coordinator,
    search: &Search,
    owners: Vec<u32>,
) -> Result<Vec<Names>> {
    coordinator.run(FindLowest { search: search.clone(), owners }).await
}

/// The least that each of so many `nodes` has been given.
pub(super) fn least_names(reports: &[Names], nodes: usize) -> Vec<Option<&[u8]>> {
    let mut least = vec![None; nodes];
    for report in reports {
        let mut rest = &report.bytes[..];
        for &(node, length) in &report.nodes {
            let name;
            (name, rest) = rest.split_at(length as usize);
            least[node as usize] =
                Some(least[node as usize].map_or(name, |known: &[u8]| known.min(name)));
        }
    }
    least
}

/// Numbers the nodes that have `names` from 0 in each group, by their `precedence` and then their names.
pub(super) fn numbers(names: &[Option<&[u8]>], precedence: impl Fn(usize) -> u64) -> Vec<u32> {
    let order = |node: u32| {
        names[node as usize].map(|name| (group_of(name), precedence(node as usize), name))
    };
    let mut named =
        Vec::from_iter((0..names.len() as u32).filter(|&node| names[node as usize].is_some()));
    named.sort_unstable_by_key(|&node| order(node));
    let (mut numbers, group) =
        (vec![NO_NODE; names.len()], |node: u32| names[node as usize].map(group_of));
    for nodes in named.chunk_by(|&a, &b| group(a) == group(b)) {
        // Where each partition has a copy of a small reference, so it has of each node.
        for (number, copies) in (0..).zip(nodes.chunk_by(|&a, &b| order(a) == order(b))) {
            copies.iter().for_each(|&node| numbers[node as usize] = number);
        }
    }
    numbers
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindLowest {
    search: Search,
    /// For each node; [`NO_NODE`] if its rows name none.
    owners: Vec<u32>,
}

impl Step for FindLowest {
    const NAME: &str = "LowestIdsExec";
    type Report = Names;

    fn run(&self, partition: &Partition) -> Result<Names> {
        let (search, mut names, mut lowest) =
            (&self.search, Names::default(), vec![NO_NODE; self.owners.len()]);
        search.directory.for_each_cell(partition, |partition, home| {
            let ((positions, ids), nodes) =
                (read_ids(partition, search, home)?, partition.read_all(places(home))?.numbers);
            let (coordinates, metric) =
                (search.read_arranged(partition, home)?.rows.coordinates, search.directory.metric);
            let (by_id, positions, mut met) =
                (make_comparator(&ids, &ids, Default::default())?, positions.values(), Vec::new());
            // Ids may repeat.
            let hashes = LazyCell::new(|| coordinates.embedded_hashes(metric));
            let place = |row: u32| hashes[positions[row as usize] as usize];
            for (row, &position) in (0..).zip(positions) {
                let owner =
                    self.owners.get(nodes[position as usize] as usize).copied().unwrap_or(NO_NODE);
                let Some(known) = lowest.get_mut(owner as usize) else { continue };
                if *known == NO_NODE {
                    met.push(owner);
                    *known = row;
                } else if by_id(row as usize, *known as usize)
                    .then_with(|| place(row).cmp(&place(*known)))
                    .is_lt()
                {
                    *known = row;
                }
            }
            let rows =
                met.iter().map(|&owner| std::mem::replace(&mut lowest[owner as usize], NO_NODE));
            let rows = UInt32Array::from_iter_values(rows);
            let found = coordinates
                .take(&rows.values().iter().map(|&row| positions[row as usize]).collect())?;
            let (ids, hashes) =
                (sort_keys(take(&ids, &rows, None)?)?, found.embedded_hashes(metric));
            for (at, id) in ids.iter().enumerate() {
                let name = name(found.key(at), &[id.as_ref(), &hashes[at].to_be_bytes()]);
                names.nodes.push((met[at], name.len() as u32));
                names.bytes.extend(name);
            }
            Ok(())
        })?;
        Ok(names)
    }
}
