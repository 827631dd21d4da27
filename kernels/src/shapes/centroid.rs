//! Centres of mass. On the globe they are directions in space, so the date line and the poles are like any place.

use super::outline::{Edges, Outline, Role};
use super::vector::{Place, Vector, cross, dot, minus, normal, plus, square_between};
use crate::metric::sphere::{angle, degrees, unit_vector};

/// Great circles follow an edge that is straight in longitude and latitude in steps of so many degrees.
const STEP: f64 = 0.05;

/// For points, lines and areas: their weight, and the weighted sum of their places. The last that has any counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mass(pub [[f64; 4]; 3]);

impl Mass {
    /// `outline` is usable.
    pub fn add(&mut self, outline: &Outline, edges: Edges) {
        let dense = (edges == Edges::Graticular && outline.vertices.len() > 1)
            .then(|| outline.densified(STEP))
            .flatten();
        for (role, _, path) in dense.as_ref().unwrap_or(outline).iter() {
            let embed = |&[x, y]: &Place| {
                if edges == Edges::Planar { [x, y, 0.0] } else { unit_vector(x, y) }
            };
            let points = Vec::from_iter(path.iter().map(embed));
            self.gain(0, 1.0, points[0]);
            for &[a, b] in points.array_windows() {
                let length = square_between(a, b).sqrt();
                let middle = plus(a, 0.5, minus(b, a));
                // An arc's own centre lies beyond its chord's.
                let bulge = if edges == Edges::Planar {
                    1.0
                } else {
                    1.0 / dot(middle, middle).sqrt().max(1e-9)
                };
                self.gain(1, length, middle.map(|x| x * length * bulge));
            }
            if matches!(role, Role::Shell | Role::Hole) {
                let (area, moment) = if edges == Edges::Planar {
                    flat_area(&points)
                } else {
                    round_area(&points, path, edges)
                };
                let sign = area.signum() * if role == Role::Shell { 1.0 } else { -1.0 };
                // On the globe a hole's moment may be longer than its shell's, so weights would cancel.
                let weight = if edges == Edges::Planar { sign * area } else { area.abs() };
                self.gain(2, weight, moment.map(|x| sign * x));
            }
        }
    }

    fn gain(&mut self, dimension: usize, weight: f64, [x, y, z]: Vector) {
        self.0[dimension].iter_mut().zip([weight, x, y, z]).for_each(|(sum, more)| *sum += more);
    }

    /// None if it has no weight or, on the globe, no direction.
    pub fn center(&self, edges: Edges) -> Option<Place> {
        let &[weight, x, y, z] = self.0.iter().rev().find(|sums| sums[0] > 0.0)?;
        match edges {
            Edges::Planar => Some([x / weight, y / weight]),
            _ => (dot([x, y, z], [x, y, z]).sqrt() > 1e-12 * weight).then(|| degrees([x, y, z])),
        }
    }
}

/// A ring's signed area, and that times its centre.
fn flat_area(ring: &[Vector]) -> (f64, Vector) {
    let (area, moment) = ring.array_windows().fold((0.0, [0.0; 3]), |(area, moment), &[a, b]| {
        let [a, b] = [a, b].map(|it| minus(it, ring[0]));
        let part = cross(a, b)[2];
        (area + part, plus(moment, part, plus(a, 1.0, b)))
    });
    // Divided once, so that whole coordinates give an exact centre.
    (area / 2.0, plus(moment.map(|x| x / 6.0), area / 2.0, ring[0]))
}

/// The integral of the direction over one side of a ring, and its length, which is negative if the inside is the other.
fn round_area(ring: &[Vector], places: &[Place], edges: Edges) -> (f64, Vector) {
    let moment = ring.array_windows().fold([0.0; 3], |moment, &[a, b]| {
        let (axis, arc) = (normal(a, b), angle(square_between(a, b)));
        let excess = if arc > 1e-4 { arc / libm::sin(arc) - 1.0 } else { arc * arc / 6.0 };
        // From the first vertex, the terms of a small ring keep their digits.
        plus(plus(moment, 0.5, cross(minus(a, ring[0]), minus(b, ring[0]))), 0.5 * excess, axis)
    });
    let side = match edges {
        Edges::Graticular => flat_area(&Vec::from_iter(places.iter().map(|&[x, y]| [x, y, 0.0]))).0,
        _ => ring.iter().map(|&it| dot(it, moment)).sum(),
    };
    (dot(moment, moment).sqrt().copysign(side), moment)
}
