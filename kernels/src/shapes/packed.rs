//! Packs an outline, and reads it back as a shape.
//!
//! ```text
//! header    edges, vertices, runs, whether it has an area, and that area's box
//! vertices  two numbers each
//! runs      the first vertex, how many, the polygon or -1, and whether it starts a path
//! boxes     of the tree over the runs
//! the polygons, by number, that hold the reference point of `contains`
//! ```

use super::bounds::{Bounds, Node, arrange, build};
use super::contains::holds_reference;
use super::globe::{self, TOUCHING};
use super::outline::{Edges, Outline, Role};
use super::vector::{Place, Vector};
use crate::metric::{Metric, sphere};
use crate::points::Stored;

/// The most vertices of a run. Each shares its last with the next.
pub(super) const RUN: usize = 9;
const HEADER: usize = 10;
const EDGES: [Edges; 3] = [Edges::Planar, Edges::Graticular, Edges::GreatCircles];

impl Outline {
    /// Appends a [usable](Self::is_usable) outline to `out`. Fails, saying why, for an edge that has no one course.
    pub fn pack(&self, edges: Edges, out: &mut Vec<f64>) -> Result<(), &'static str> {
        let units =
            if edges == Edges::Planar { Vec::new() } else { globe::unit_vectors(&self.vertices) };
        let (mut runs, mut flipped, mut polygon, mut has_area) =
            (Vec::with_capacity(self.vertices.len() / (RUN - 1) + 1), Vec::new(), 0.0, false);
        for (role, start, path) in self.iter() {
            let is_ring = matches!(role, Role::Shell | Role::Hole);
            (polygon, has_area) = (polygon + f64::from(role == Role::Shell), has_area | is_ring);
            if edges == Edges::GreatCircles {
                globe::check_arcs(&units[start..][..path.len()])?;
                flipped.extend(
                    (is_ring && holds_reference(&units[start..][..path.len()])).then_some(polygon),
                );
            }
            for first in (start..start + (path.len() - 1).max(1)).step_by(RUN - 1) {
                let run = first..(first + RUN).min(start + path.len());
                let places = &self.vertices[run.clone()];
                let bounds = match edges {
                    Edges::Planar => {
                        places[1..].iter().fold(flat(places[0]), |all, &it| all.with(flat(it)))
                    }
                    _ => globe::bounds(edges, places, &units[run.clone()]),
                };
                runs.push((
                    bounds,
                    [
                        first as f64,
                        run.len() as f64,
                        if is_ring { polygon } else { -1.0 },
                        f64::from(first == start),
                    ],
                ));
            }
        }
        // Along one path, runs are near each other already.
        if self.paths.len() > 1 {
            arrange(&mut runs);
        }
        let start = out.len();
        out.extend([
            edges as u8 as f64,
            self.vertices.len() as f64,
            runs.len() as f64,
            f64::from(has_area),
            0.0,
            0.0,
            0.0,
            0.0,
            0.0,
            0.0,
        ]);
        out.extend_from_slice(self.vertices.as_flattened());
        runs.iter().for_each(|run| out.extend_from_slice(&run.1));
        let boxes = out.len();
        out.resize(boxes + 6 * (2 * runs.len() - 1), 0.0);
        let mut area = build(&runs, out[boxes..].as_chunks_mut().0);
        out.extend(flipped);
        if has_area && edges != Edges::Planar {
            area = Shape::read(&out[start..]).bounds_with_interior();
        }
        out[start + 4..start + HEADER].copy_from_slice(&area.numbers());
        Ok(())
    }
}

#[inline(always)]
fn flat([x, y]: Place) -> Bounds {
    Bounds::at([x, y, 0.0])
}

pub(super) struct Run<'a> {
    pub places: &'a [Place],
    pub polygon: Option<u32>,
    pub starts_path: bool,
}

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub(super) edges: Edges,
    /// Empty for a point, as all that follows is.
    pub(super) numbers: &'a [f64],
    vertices: &'a [Place],
    runs: &'a [[f64; 4]],
    boxes: &'a [[f64; 6]],
    pub(super) flipped: &'a [f64],
    /// Its first vertex.
    pub(super) first: Place,
    around: Bounds,
}

impl<'a> Shape<'a> {
    /// What [`Outline::pack`] wrote.
    #[inline]
    pub fn read(numbers: &'a [f64]) -> Self {
        let (vertices, rest) = numbers[HEADER..].split_at(2 * numbers[1] as usize);
        let (runs, rest) = rest.split_at(4 * numbers[2] as usize);
        let (boxes, flipped) = rest.split_at(3 * runs.len() - 6);
        let (vertices, runs, boxes) =
            (vertices.as_chunks().0, runs.as_chunks().0, boxes.as_chunks().0);
        let (edges, around) = (EDGES[numbers[0] as usize], Bounds::read(&boxes[0]));
        Self { edges, numbers, vertices, runs, boxes, flipped, first: vertices[0], around }
    }

    #[inline]
    pub(super) fn point(first: Place, is_on_globe: bool) -> Self {
        let (edges, around) = match is_on_globe {
            true => {
                (Edges::Graticular, Bounds::at(sphere::quick_unit_vector(first)).padded(TOUCHING))
            }
            false => (Edges::Planar, flat(first)),
        };
        Self {
            edges,
            numbers: &[],
            vertices: &[],
            runs: &[],
            boxes: &[],
            flipped: &[],
            first,
            around,
        }
    }

    pub(super) fn is_point(&self) -> bool {
        self.vertices.len() <= 1
    }

    #[inline(always)]
    pub(super) fn is_on_globe(&self) -> bool {
        self.edges != Edges::Planar
    }

    #[inline(always)]
    pub(super) fn root(&self) -> Node {
        Node::root(self.runs.len().max(1))
    }

    #[inline(always)]
    pub(super) fn bounds(&self, node: Node) -> Bounds {
        self.boxes.get(node.at as usize).map_or(self.around, Bounds::read)
    }

    /// The box of its polygons, insides included, if it has any.
    #[inline]
    pub(super) fn area(&self) -> Option<Bounds> {
        self.numbers.get(4..).filter(|_| self.numbers[3] > 0.0)?.first_chunk().map(Bounds::read)
    }

    /// The corners of a box that holds all of it.
    pub fn corners(&self) -> [Vector; 2] {
        let Bounds { low, high } = self.area().unwrap_or(self.around);
        [low, high]
    }

    #[inline(always)]
    pub(super) fn run(&self, at: usize) -> Run<'_> {
        match self.runs.get(at) {
            Some(&[first, count, polygon, starts]) => Run {
                places: &self.vertices[first as u32 as usize..][..count as u32 as usize],
                polygon: (polygon >= 0.0).then_some(polygon as u32),
                starts_path: starts > 0.0,
            },
            None => {
                Run { places: std::slice::from_ref(&self.first), polygon: None, starts_path: true }
            }
        }
    }

    /// Visits the first vertex of some paths beneath a `node`, among them all that lie within a box.
    pub(super) fn path_starts(
        &self,
        node: Node,
        within: Option<Bounds>,
        mut visit: impl FnMut(Place),
    ) {
        let enters = |node| within.is_none_or(|within| self.bounds(node).square_to(within) == 0.0);
        node.visit(&enters, &mut |leaf| {
            let run = self.run(leaf);
            if run.starts_path {
                visit(run.places[0]);
            }
        });
    }
}

/// Some rows, of which each is a packed shape, or else the point at its coordinates.
#[derive(Clone, Copy)]
pub struct Shapes<'a> {
    /// Where each row's numbers start, and the last one's end. Empty if all rows are points.
    pub offsets: &'a [i64],
    pub numbers: &'a [f64],
    pub points: Stored<'a>,
    pub metric: Metric,
}

impl<'a> Shapes<'a> {
    pub fn slice(self, rows: std::ops::Range<usize>) -> Self {
        Self {
            offsets: self.offsets.get(rows.start..=rows.end).unwrap_or_default(),
            points: self.points.slice(rows),
            ..self
        }
    }

    #[inline]
    pub fn get(self, row: usize) -> Shape<'a> {
        if let Some(&[start, end]) =
            self.offsets.get(row..).and_then(<[i64]>::first_chunk).filter(|it| it[0] < it[1])
        {
            return Shape::read(&self.numbers[start as usize..end as usize]);
        }
        match self.points {
            Stored::Wide(points) if self.metric == Metric::Haversine => {
                Shape::point(sphere::place(points.row(row)), true)
            }
            Stored::Wide(points) => Shape::point([0, 1].map(|axis| points.row(row)[axis]), false),
            Stored::Narrow { values, .. } => {
                Shape::point([0, 1].map(|axis| values[2 * row + axis].into()), false)
            }
        }
    }

    /// The rows that are more than a point.
    pub fn packed(self) -> impl Iterator<Item = Shape<'a>> {
        let rows = self.offsets.array_windows().filter(|[start, end]| start < end);
        rows.map(move |&[start, end]| Shape::read(&self.numbers[start as usize..end as usize]))
    }
}
