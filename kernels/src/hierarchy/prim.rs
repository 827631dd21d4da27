//! The order in which Prim's algorithm, from each tree's lowest vertex, visits a forest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

const NONE: u32 = u32::MAX;

/// Holds no list of edges: a vertex has the exclusive or of its own, which for a leaf is its one edge.
pub struct PrimOrder {
    degrees: Vec<u32>,
    neighbors: Vec<u32>,
    weights: Vec<u64>,
}

impl PrimOrder {
    /// At its peak.
    pub const BYTES_PER_VERTEX: usize = 20;
    pub const MOST_VERTICES: u64 = NONE as u64;

    pub fn new(vertices: usize) -> Self {
        Self {
            degrees: vec![0; vertices],
            neighbors: vec![0; vertices],
            weights: vec![0; vertices],
        }
    }

    pub fn add(&mut self, [a, b]: [u32; 2], weight: f64) {
        for (own, other) in [(a as usize, b), (b as usize, a)] {
            self.degrees[own] += 1;
            self.neighbors[own] ^= other;
            self.weights[own] ^= weight.to_bits();
        }
    }

    /// Each vertex's position in its tree, and the weight of the edge that reaches it, which is 0 for the first.
    pub fn finish(self) -> (Vec<u32>, Vec<f64>) {
        let Self { mut degrees, neighbors: mut parents, mut weights } = self;
        // The highest leaf goes first, so each tree's lowest vertex is left as its root.
        for highest in (0..degrees.len()).rev() {
            let mut leaf = highest;
            while leaf >= highest && degrees[leaf] == 1 {
                let parent = parents[leaf] as usize;
                (degrees[leaf], degrees[parent]) = (NONE, degrees[parent] - 1);
                parents[parent] ^= leaf as u32;
                weights[parent] ^= weights[leaf];
                leaf = parent;
            }
        }
        for (degree, parent) in degrees.iter_mut().zip(&mut parents).filter(|it| *it.0 == 0) {
            (*degree, *parent) = (NONE, NONE);
        }
        // A vertex has its first child here until it has its position.
        let (mut slots, mut siblings) = (degrees, vec![NONE; parents.len()]);
        for (child, &parent) in parents.iter().enumerate().filter(|it| *it.1 != NONE) {
            siblings[child] = std::mem::replace(&mut slots[parent as usize], child as u32);
        }
        let mut frontier = BinaryHeap::new();
        for root in (0..parents.len()).filter(|&it| parents[it] == NONE) {
            let (mut next, mut position) = (Some(root as u32), 0);
            while let Some(vertex) = next {
                let mut child = std::mem::replace(&mut slots[vertex as usize], position);
                while child != NONE {
                    frontier.push(Reverse((
                        weights[child as usize],
                        child.min(vertex),
                        child.max(vertex),
                        child,
                    )));
                    child = siblings[child as usize];
                }
                (next, position) = (frontier.pop().map(|Reverse(edge)| edge.3), position + 1);
            }
        }
        (slots, weights.into_iter().map(f64::from_bits).collect())
    }
}
