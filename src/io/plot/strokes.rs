//! The lines, polygons and pairs of a result, with no more vertices than a picture can show.

use std::collections::HashSet;
use std::ops::Range;

use pknn_kernels::MAX_MAGNITUDE;
use pknn_kernels::random::hash_row;
use pknn_kernels::shapes::{Outline, Role};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Area,
    Line,
    Pair,
}

pub(super) struct Stroke {
    pub kind: Kind,
    /// An area's rings, or else one path.
    pub paths: Vec<Vec<[f64; 2]>>,
    /// As a mark's.
    pub group: u32,
}

#[derive(Default)]
pub(super) struct Strokes {
    pub all: Vec<Stroke>,
    pub vertices: usize,
}

impl Strokes {
    pub fn add(&mut self, kind: Kind, path: &[[f64; 2]]) {
        if path.as_flattened().iter().all(|x| x.abs() <= MAX_MAGNITUDE) {
            self.vertices += path.len();
            self.all.push(Stroke { kind, paths: vec![path.into()], group: 0 });
        }
    }

    pub fn add_outline(&mut self, outline: &Outline) {
        for (role, _, path) in outline.iter() {
            let before = self.all.len();
            self.add(
                if matches!(role, Role::Shell | Role::Hole) { Kind::Area } else { Kind::Line },
                path,
            );
            let is_hole = role == Role::Hole && before > 0 && self.all.len() > before;
            if let Some(hole) = self.all.pop_if(|_| is_hole) {
                self.all[before - 1].paths.extend(hole.paths);
            }
        }
    }

    pub fn places(&self) -> impl Iterator<Item = [f64; 2]> {
        self.all.iter().flat_map(|stroke| stroke.paths.iter().flatten().copied())
    }

    /// Drops each vertex that shares a cell of a grid with the one before it, and then each stroke that repeats another.
    pub fn thin(&mut self, ranges: &[Range<f64>; 2], sides: [usize; 2]) {
        let cell = |place: &[f64; 2]| {
            [0, 1].map(|axis| {
                ((place[axis] - ranges[axis].start) / (ranges[axis].end - ranges[axis].start)
                    * sides[axis] as f64)
                    .floor()
            })
        };
        let mut seen = HashSet::new();
        self.all.retain_mut(|stroke| {
            stroke.paths.iter_mut().for_each(|path| path.dedup_by_key(|place| cell(place)));
            seen.insert((
                stroke.kind as u8,
                hash_row(&Vec::from_iter(stroke.paths.iter().flatten().flat_map(cell))),
            ))
        });
        self.vertices = self.places().count();
    }
}
