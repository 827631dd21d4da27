//! Contracts one cell's part of the tree to the little that settles the hierarchy's shape.
//!
//! An *anchor* is a row with an edge to another cell, or else a set of rows at the moment when it
//! becomes large enough for a cluster. Every other row only joins an anchor, at some *level*.

use serde::{Deserialize, Serialize};

use super::boruvka::{Edge, Sets};
use crate::index::NO_ELEMENT;

/// At this level two anchors, or one and itself, are joined, and gain so many rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Event {
    pub level: f64,
    pub anchors: [u32; 2],
    pub rows: u32,
}

pub struct Skeleton {
    pub anchor_count: u32,
    /// Rows that join a set which is large enough already are left out.
    pub events: Vec<Event>,
    /// For each row; [`NO_ELEMENT`] if its whole group is too small.
    pub anchors: Vec<u32>,
    pub levels: Vec<f64>,
}

impl Skeleton {
    /// `edges` are sorted. A row stands for `weights` copies, which meet at its core distance. The `ports` become
    /// the first anchors.
    pub fn new(
        edges: impl Iterator<Item = Edge>,
        (weights, cores): (&[u32], &[f64]),
        ports: impl Iterator<Item = usize>,
        min_size: u32,
    ) -> Self {
        let rows = weights.len();
        let mut skeleton = Self {
            anchor_count: 0,
            events: Vec::new(),
            anchors: vec![NO_ELEMENT; rows],
            levels: vec![0.0; rows],
        };
        // Until a set has an anchor, its rows form a ring.
        let (mut sets, mut sizes, mut ring) =
            (Sets::new(rows), weights.to_vec(), Vec::from_iter(0..rows as u32));
        for row in ports.chain((0..rows).filter(|&row| weights[row] >= min_size)) {
            if skeleton.anchors[row] == NO_ELEMENT {
                skeleton.found(&ring, row, cores[row], weights[row]);
            }
        }
        for Edge { weight: level, ends } in edges {
            let [a, b] = ends.map(|end| sets.root(end));
            let size = sizes[a] + sizes[b];
            match [(a, b), (b, a)].into_iter().find(|it| skeleton.anchors[it.0] != NO_ELEMENT) {
                None => {
                    ring.swap(a, b);
                    if size >= min_size {
                        skeleton.found(&ring, a, level, size);
                    }
                }
                Some((held, other)) => match [skeleton.anchors[held], skeleton.anchors[other]] {
                    [anchor, NO_ELEMENT] => {
                        skeleton.attach(&ring, other, anchor, level);
                        let growth = Event { level, anchors: [anchor; 2], rows: sizes[other] };
                        skeleton.events.extend((sizes[held] < min_size).then_some(growth));
                    }
                    anchors => skeleton.events.push(Event { level, anchors, rows: 0 }),
                },
            }
            sizes[sets.join(a, b)[0]] = size;
        }
        skeleton
    }

    fn found(&mut self, ring: &[u32], first: usize, level: f64, rows: u32) {
        self.attach(ring, first, self.anchor_count, level);
        self.events.push(Event { level, anchors: [self.anchor_count; 2], rows });
        self.anchor_count += 1;
    }

    fn attach(&mut self, ring: &[u32], mut row: usize, anchor: u32, level: f64) {
        while self.anchors[row] == NO_ELEMENT {
            (self.anchors[row], self.levels[row]) = (anchor, level);
            row = ring[row] as usize;
        }
    }
}
