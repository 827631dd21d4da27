//! The rows of each cell.

use rayon::prelude::*;

use crate::points::Stored;

/// Stands where a row has fewer labels than others.
pub const NO_LABEL: u16 = u16::MAX;

/// Rows, and where they belong. There is at least one.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub rows: Stored<'a>,
    /// A number for each row's group, since groups share no cell.
    pub groups: &'a [u32],
    /// As many for each row, the nearest first.
    pub labels: &'a [u16],
}

/// A group and a label.
pub(super) type CellKey = (u32, u16);

impl Members<'_> {
    #[inline(always)]
    pub(super) fn labels_of(&self, row: u32) -> &[u16] {
        let copies = self.labels.len() / self.groups.len();
        &self.labels[row as usize * copies..][..copies]
    }
}

/// In the order of their keys.
pub(super) struct Cells {
    /// Each with the end of its rows.
    keys: Vec<(CellKey, usize)>,
    rows: Vec<u32>,
}

impl Cells {
    /// Of the first so many `labels` that each row has.
    pub fn new(members: Members, labels: usize) -> Self {
        let mut copies = Vec::with_capacity(
            members.labels.len().min(labels.saturating_mul(members.groups.len())),
        );
        for (row, &group) in (0u32..).zip(members.groups) {
            let own =
                members.labels_of(row).iter().filter(|&&label| label != NO_LABEL).take(labels);
            copies.extend(
                own.map(|&label| {
                    u128::from(group) << 48 | u128::from(label) << 32 | u128::from(row)
                }),
            );
        }
        copies.par_sort_unstable();
        let (mut keys, mut end) = (Vec::new(), 0);
        for cell in copies.chunk_by(|a, b| a >> 32 == b >> 32) {
            end += cell.len();
            keys.push((((cell[0] >> 48) as u32, (cell[0] >> 32) as u16), end));
        }
        Self { keys, rows: copies.iter().map(|&copy| copy as u32).collect() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn cell(&self, at: usize) -> (CellKey, &[u32]) {
        let start = at.checked_sub(1).map_or(0, |before| self.keys[before].1);
        (self.keys[at].0, &self.rows[start..self.keys[at].1])
    }

    pub fn iter(&self) -> impl Iterator<Item = (CellKey, &[u32])> {
        (0..self.len()).map(|at| self.cell(at))
    }

    /// Empty if there is no such cell.
    pub fn rows_of(&self, key: CellKey) -> &[u32] {
        self.keys.binary_search_by_key(&key, |it| it.0).map_or(&[], |at| self.cell(at).1)
    }

    pub fn all_rows(&self) -> &[u32] {
        &self.rows
    }
}
