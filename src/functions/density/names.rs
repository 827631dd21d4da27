//! A part's *name* is its group and its lowest core id, as bytes that sort as those do. A cluster
//! takes the least name of its parts, which does not depend on how the rows were cut into cells.

use std::collections::HashMap;

use arrow::array::{ArrayRef, LargeBinaryArray, LargeBinaryBuilder, UInt32Array};
use arrow::compute::take;
use arrow::row::{RowConverter, Rows as SortKeys, SortField};
use datafusion::error::Result;
use pknn_kernels::density::UnionFind;

use crate::rows::Rows;
use crate::runtime::{Mailbox, mailbox};
use crate::search::CellId;

pub(super) type Name = Vec<u8>;
/// The group's key follows its length.
const LENGTH_BYTES: usize = size_of::<u32>();

/// Of the parts that a cell's rows belong to.
pub(super) fn part_names(cell: CellId) -> Mailbox<LargeBinaryArray> {
    mailbox!("part names").cell(cell.0)
}

/// The names of parts whose lowest cores are these `rows`.
pub(super) fn names_of(cell: &Rows, rows: &UInt32Array) -> Result<LargeBinaryArray> {
    let ids = sort_keys(take(cell.payload.ids(), rows, None)?)?;
    let mut names = LargeBinaryBuilder::new();
    for (&row, id) in rows.values().iter().zip(&ids) {
        names.append_value(name(cell.coordinates.key(row as usize), &[id.as_ref()]));
    }
    Ok(names.finish())
}

pub(super) fn sort_keys(ids: ArrayRef) -> Result<SortKeys> {
    Ok(RowConverter::new(vec![SortField::new(ids.data_type().clone())])?.convert_columns(&[ids])?)
}

pub(super) fn name(group: &[u8], rest: &[&[u8]]) -> Name {
    let mut name = Vec::with_capacity(
        LENGTH_BYTES + group.len() + rest.iter().map(|it| it.len()).sum::<usize>(),
    );
    name.extend((group.len() as u32).to_be_bytes());
    [group].iter().chain(rest).for_each(|part| name.extend_from_slice(part));
    name
}

pub(super) fn group_of(name: &[u8]) -> &[u8] {
    name.split_first_chunk::<LENGTH_BYTES>()
        .map_or(&[], |(&length, rest)| &rest[..u32::from_be_bytes(length) as usize])
}

/// Numbers distinct names as they are met.
pub(super) struct Numberer {
    pub first: u32,
    pub numbers: HashMap<Name, u32>,
}

impl Numberer {
    pub fn starting_at(first: usize) -> Self {
        Self { first: first as u32, numbers: HashMap::new() }
    }

    pub fn number(&mut self, name: &[u8]) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let number = self.first + self.numbers.len() as u32;
            self.numbers.insert(name.into(), number);
            number
        })
    }

    /// In the order of their numbers.
    pub fn into_names(self) -> Vec<Name> {
        let mut names: Vec<_> = self.numbers.into_iter().collect();
        names.sort_unstable_by_key(|&(_, number)| number);
        names.into_iter().map(|(name, _)| name).collect()
    }
}

/// For each linked part that is not the least of its cluster, that cluster's name.
pub(super) fn merge(links: &[[Name; 2]]) -> HashMap<Name, Name> {
    let mut names: Vec<_> = links.iter().flatten().collect();
    names.sort_unstable();
    names.dedup();
    let union_find = UnionFind::new(names.len());
    for link in links {
        let [a, b] =
            link.each_ref().map(|name| names.partition_point(|&other| other < name) as u32);
        union_find.join(a, b);
    }
    let roots = (0..names.len()).map(|part| (part, union_find.root(part as u32) as usize));
    roots
        .filter(|(part, root)| part != root)
        .map(|(part, root)| (names[part].clone(), names[root].clone()))
        .collect()
}
