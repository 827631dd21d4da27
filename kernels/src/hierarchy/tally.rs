//! Adds up each node's rows and stability, as integers, so that their order does not matter.

use serde::{Deserialize, Serialize};

use super::condensed::{CondensedTree, NO_NODE, Place};

/// What a row counts that stays for a node's whole life.
const WHOLE_LIFE: f64 = (1_u64 << 52) as f64;

/// Of some of the rows that leave a node.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tally {
    node: u32,
    rows: u64,
    lives: u128,
}

pub struct Tallies<'a> {
    tree: &'a CondensedTree,
    /// For each node, its position in `found`.
    slots: Vec<u32>,
    pub found: Vec<Tally>,
}

impl<'a> Tallies<'a> {
    pub fn new(tree: &'a CondensedTree) -> Self {
        Self { tree, slots: vec![NO_NODE; tree.len()], found: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, Place { node, level }: Place, rows: u32) {
        let Some(slot) = self.slots.get_mut(node as usize) else { return };
        if *slot == NO_NODE {
            *slot = self.found.len() as u32;
            self.found.push(Tally { node, rows: 0, lives: 0 });
        }
        let ([least, most], tally) =
            (self.tree.lambdas(node as usize), &mut self.found[*slot as usize]);
        let life =
            if most > least { ((1.0 / level).min(most) - least) / (most - least) } else { 0.0 };
        tally.rows += u64::from(rows);
        tally.lives += u128::from((life * WHOLE_LIFE) as u64) * u128::from(rows);
    }
}

/// For each node.
#[derive(Debug, Serialize, Deserialize)]
pub struct Totals {
    pub sizes: Vec<u64>,
    pub stabilities: Vec<f64>,
}

impl Totals {
    pub fn new(tree: &CondensedTree, tallies: impl Iterator<Item = Tally>) -> Self {
        let (mut sizes, mut lives) = (vec![0; tree.len()], vec![0; tree.len()]);
        for tally in tallies {
            sizes[tally.node as usize] += tally.rows;
            lives[tally.node as usize] += tally.lives;
        }
        let stability = |node: usize| {
            if let Some(parent) = tree.parent(node) {
                sizes[parent] += sizes[node];
                lives[parent] += u128::from(sizes[node]) * WHOLE_LIFE as u128;
            }
            let [least, most] = tree.lambdas(node);
            (most - least) * (lives[node] as f64 / WHOLE_LIFE)
        };
        let stabilities = (0..tree.len()).map(stability).collect();
        Self { sizes, stabilities }
    }
}
