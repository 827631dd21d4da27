//! A geometry as plain lists of vertices.

use serde::{Deserialize, Serialize};

use super::vector::Place;

/// Of one geometry.
pub const MAX_VERTICES: usize = 50_000_000;

/// What lies between two vertices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Edges {
    Planar,
    /// On the globe, and straight in longitude and latitude.
    Graticular,
    GreatCircles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Point,
    Line,
    /// The first ring of a polygon, whose holes follow it.
    Shell,
    Hole,
}

#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub role: Role,
    end: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub vertices: Vec<Place>,
    /// None is empty.
    pub paths: Vec<Path>,
}

impl Outline {
    pub fn clear(&mut self) {
        self.vertices.clear();
        self.paths.clear();
    }

    /// Closes a ring that is open.
    pub fn add(&mut self, role: Role, vertices: impl Iterator<Item = Place>) {
        let start = self.vertices.len();
        self.vertices.extend(vertices);
        let Some(&first) = self.vertices.get(start) else { return };
        if matches!(role, Role::Shell | Role::Hole) && self.vertices.last() != Some(&first) {
            self.vertices.push(first);
        }
        self.paths.push(Path { role, end: self.vertices.len() });
    }

    /// Each path, with the position of its first vertex.
    pub fn iter(&self) -> impl Iterator<Item = (Role, usize, &[Place])> {
        self.paths.iter().scan(0, |next, path| {
            let start = std::mem::replace(next, path.end);
            Some((path.role, start, &self.vertices[start..path.end]))
        })
    }

    /// Whether it has vertices, and all are finite.
    pub fn is_usable(&self) -> bool {
        !self.vertices.is_empty()
            && self.vertices.as_flattened().iter().fold(true, |all, x| all & x.is_finite())
    }

    /// The same, with each edge cut evenly into pieces that span at most `step` on either axis. None if that takes
    /// over [`MAX_VERTICES`].
    pub fn densified(&self, step: f64) -> Option<Self> {
        let pieces = |[a, b]: &[Place; 2]| {
            ((b[0] - a[0]).abs().max((b[1] - a[1]).abs()) / step).ceil().max(1.0)
        };
        let count: f64 =
            self.iter().flat_map(|(_, _, path)| path.array_windows().map(pieces)).sum();
        let mut dense =
            (count + self.paths.len() as f64 <= MAX_VERTICES as f64).then(Self::default)?;
        for (role, _, path) in self.iter() {
            let cut = path.array_windows().flat_map(|edge @ [a, b]| {
                let count = pieces(edge);
                (0..count as usize).map(move |at| {
                    [0, 1].map(|axis| a[axis] + (b[axis] - a[axis]) * (at as f64 / count))
                })
            });
            dense.add(role, cut.chain(path.last().copied()));
        }
        Some(dense)
    }
}
