//! The edges between fragments, and the components that those have made.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::search::CellId;
use crate::search::locations::cell_and_position;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct End {
    /// Of its location.
    pub key: u64,
    /// 0 where ties need no settling.
    pub rank: u64,
    /// Among those of its cell.
    pub fragment: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub weight: f64,
    pub ends: [End; 2],
}

impl Link {
    pub fn precedes(&self, other: &Self) -> bool {
        let order = |link: &Self| {
            let [a, b] = link.ends.map(|end| end.rank);
            (link.weight, a.min(b), a.max(b))
        };
        order(self) < order(other)
    }
}

/// Each fragment's component.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Labels {
    /// For each cell, and after the last, the number of fragments before it.
    pub starts: Vec<u32>,
    pub components: Vec<u32>,
}

impl Labels {
    pub fn of_cell(&self, CellId(cell): CellId) -> &[u32] {
        &self.components
            [self.starts[cell as usize] as usize..self.starts[cell as usize + 1] as usize]
    }

    /// Among the fragments of all cells.
    pub fn fragment(&self, end: End) -> u32 {
        self.starts[cell_and_position(end.key).0.0 as usize] + end.fragment
    }

    pub fn component(&self, end: End) -> u32 {
        self.components[self.fragment(end) as usize]
    }
}

/// The lightest link that each component has been offered.
#[derive(Default)]
pub(super) struct Lightest(HashMap<u32, Link>);

impl Lightest {
    pub fn offer(&mut self, component: u32, link: Link) {
        let known = self.0.entry(component).or_insert(link);
        if link.precedes(known) {
            *known = link;
        }
    }

    pub fn into_links(self) -> Vec<Link> {
        self.0.into_values().collect()
    }
}
