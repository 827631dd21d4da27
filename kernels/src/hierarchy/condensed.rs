//! The condensed tree of HDBSCAN (Campello, Moulavi and Sander, 2013): a node for each set of rows that is
//! large enough for a cluster, from the level at which it splits off to that at which it splits or dissolves.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::boruvka::Sets;
use super::skeleton::Event;

pub const NO_NODE: u32 = u32::MAX;
/// The inverse of a level stays finite when it is summed over all rows.
const LEAST_LEVEL: f64 = 1e-290;

/// The smallest node that holds a row, and the level below which the row has left it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Place {
    pub node: u32,
    pub level: f64,
}

/// A node comes after its children. Each group has a root, unless it is too small.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CondensedTree {
    pub parents: Vec<u32>,
    /// An ancestor, such that any other is a few jumps and steps away.
    jumps: Vec<u32>,
    pub deaths: Vec<f64>,
    /// The leaves that die at 0, each with the distance from its copies to the nearest other place.
    gaps: Vec<(u32, f64)>,
}

impl CondensedTree {
    /// Also returns the place of each of the `anchors`. `piles` has a gap for each that holds copies.
    pub fn new(
        mut events: Vec<Event>,
        anchors: usize,
        piles: &[(u32, f64)],
        min_size: u32,
    ) -> (Self, Vec<Place>) {
        events.par_sort_unstable_by_key(|event| event.level.to_bits());
        let (mut tree, mut places) =
            (Self::default(), vec![Place { node: NO_NODE, level: 0.0 }; anchors]);
        let (mut sets, mut sizes, mut nodes) =
            (Sets::new(anchors), vec![0_u32; anchors], vec![NO_NODE; anchors]);
        let (mut large, mut small) = (Vec::new(), Vec::new());
        // Until a set is large, its anchors form a ring.
        let mut ring = Vec::from_iter(0..anchors as u32);
        for events in events.chunk_by(|a, b| a.level == b.level) {
            let level = events[0].level;
            for event in events {
                let [a, b] = event.anchors.map(|anchor| sets.root(anchor));
                for root in [a, b] {
                    match std::mem::replace(&mut nodes[root], NO_NODE) {
                        NO_NODE => small.push(root),
                        node => large.push((root, node)),
                    }
                }
                let size = if a == b { sizes[a] } else { sizes[a].saturating_add(sizes[b]) };
                if a != b && size < min_size {
                    ring.swap(a, b);
                }
                sizes[sets.join(a, b)[0]] = size.saturating_add(event.rows);
            }
            large.iter_mut().for_each(|(root, _)| *root = sets.root(*root as u32));
            large.sort_unstable();
            for joined in large.chunk_by(|a, b| a.0 == b.0) {
                let (root, mut node) = joined[0];
                if joined.len() > 1 {
                    node = tree.add(level);
                    joined.iter().for_each(|&(_, child)| tree.parents[child as usize] = node);
                }
                nodes[root] = node;
            }
            large.clear();
            for mut anchor in small.drain(..) {
                let root = sets.root(anchor as u32);
                if nodes[root] == NO_NODE && sizes[root] >= min_size {
                    nodes[root] = tree.add(level);
                }
                while nodes[root] != NO_NODE && places[anchor].node == NO_NODE {
                    places[anchor] = Place { node: nodes[root], level };
                    anchor = ring[anchor] as usize;
                }
            }
        }
        let piles = piles.iter().map(|&(anchor, gap)| (places[anchor as usize], gap));
        tree.gaps.extend(
            piles
                .filter(|(it, _)| it.node != NO_NODE && it.level == 0.0)
                .map(|(it, gap)| (it.node, gap)),
        );
        tree.gaps.sort_unstable_by_key(|&(node, gap)| (node, gap.to_bits()));
        tree.gaps.dedup_by_key(|it| it.0);
        tree.find_jumps();
        (tree, places)
    }

    fn add(&mut self, death: f64) -> u32 {
        self.parents.push(NO_NODE);
        self.deaths.push(death);
        self.parents.len() as u32 - 1
    }

    /// Myers's skew-binary jump pointers.
    fn find_jumps(&mut self) {
        let (mut depths, mut jumps) =
            (vec![0_u32; self.len()], Vec::from_iter(0..self.len() as u32));
        for node in (0..self.len()).rev() {
            let Some(parent) = self.parent(node) else { continue };
            let (near, far) = (jumps[parent] as usize, jumps[jumps[parent] as usize] as usize);
            let is_even = depths[parent] - depths[near] == depths[near] - depths[far];
            (depths[node], jumps[node]) =
                (depths[parent] + 1, if is_even { far } else { parent } as u32);
        }
        self.jumps = jumps;
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.parents.is_empty()
    }

    #[inline]
    pub fn parent(&self, node: usize) -> Option<usize> {
        Some(self.parents[node]).filter(|&it| it != NO_NODE).map(|it| it as usize)
    }

    /// The level at which the node splits off. A root's is infinite.
    #[inline]
    pub fn birth(&self, node: usize) -> f64 {
        self.parent(node).map_or(f64::INFINITY, |parent| self.deaths[parent])
    }

    /// The level whose inverse is the node's greatest λ. Infinite if all the rows of its group are equal.
    #[inline]
    pub(super) fn densest(&self, node: usize) -> f64 {
        let mut level = self.deaths[node];
        if level == 0.0 {
            let found = self.gaps.binary_search_by_key(&(node as u32), |it| it.0);
            level = found.map_or(f64::INFINITY, |at| self.gaps[at].1).min(self.birth(node));
        }
        level.max(LEAST_LEVEL)
    }

    /// The place of a row that meets one at `place` at this `level`.
    #[inline]
    pub fn joining(&self, place: Place, level: f64) -> Place {
        let (mut node, level) = (place.node as usize, level.max(place.level));
        while place.node != NO_NODE && self.birth(node) <= level {
            let jump = self.jumps[node] as usize;
            node = if self.birth(jump) <= level { jump } else { self.parents[node] as usize };
        }
        Place { node: node as u32, level }
    }

    /// The least and the greatest λ of a node's rows.
    #[inline]
    pub(super) fn lambdas(&self, node: usize) -> [f64; 2] {
        [1.0 / self.birth(node).max(LEAST_LEVEL), 1.0 / self.densest(node)]
    }
}
