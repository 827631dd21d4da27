//! Centres of mass. On the globe they are directions in space, so the date line and the poles are like any place.

use super::outline::{Edges, Outline, Role};
use super::vector::{Place, Vector, cross, dot, minus, normal, plus, square_between};
use crate::metric::sphere::{angle, degrees, unit_vector};

/// An edge that is straight in longitude and latitude is as good as a great circle up to so many degrees.
const SHORT: f64 = 0.05;
/// A longer one is integrated in pieces of at most so many, each by Gauss and Legendre's rule of four points.
const PIECE: f64 = 10.0;
const POSITIONS_AND_WEIGHTS: [(f64, f64); 4] = [
    (0.069_431_844_202_973_71, 0.173_927_422_568_726_93),
    (0.330_009_478_207_571_87, 0.326_072_577_431_273_07),
    (0.669_990_521_792_428_1, 0.326_072_577_431_273_07),
    (0.930_568_155_797_026_3, 0.173_927_422_568_726_93),
];
/// In radians. The moment of a ring that is thinner is rounding error.
const THINNEST: f64 = 1e-12;

/// For points, lines and areas: their weight, and the weighted sum of their places. The last that has any counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mass(pub [[f64; 4]; 3]);

impl Mass {
    /// `outline` is usable.
    pub fn add(&mut self, outline: &Outline, edges: Edges) {
        for (role, _, path) in outline.iter() {
            let embed = |&[x, y]: &Place| {
                if edges == Edges::Planar { [x, y, 0.0] } else { unit_vector(x, y) }
            };
            let points = Vec::from_iter(path.iter().map(embed));
            self.gain(0, 1.0, points[0]);
            let is_ring = matches!(role, Role::Shell | Role::Hole);
            let mut round = (is_ring && edges != Edges::Planar).then(|| RoundRing::new(points[0]));
            for (&[a, b], &ends) in points.array_windows().zip(path.array_windows()) {
                if let Some(course) = bent_course(ends, edges) {
                    for (point, step) in course {
                        let length = dot(step, step).sqrt();
                        self.gain(1, length, point.map(|x| x * length));
                        round.iter_mut().for_each(|ring| ring.add_step(point, step, length));
                    }
                    continue;
                }
                let length = square_between(a, b).sqrt();
                let middle = plus(a, 0.5, minus(b, a));
                // An arc's own centre lies beyond its chord's.
                let bulge = if edges == Edges::Planar {
                    1.0
                } else {
                    1.0 / dot(middle, middle).sqrt().max(1e-9)
                };
                self.gain(1, length, middle.map(|x| x * length * bulge));
                round.iter_mut().for_each(|ring| ring.add_arc(a, b, length));
            }
            if is_ring {
                let (area, moment) = match round {
                    Some(ring) => ring.area(&points, path, edges),
                    None => flat_area(&points),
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

/// Points of an edge that is no great circle, each with the step along it that it stands for.
fn bent_course([a, b]: [Place; 2], edges: Edges) -> Option<impl Iterator<Item = (Vector, Vector)>> {
    let span = (b[0] - a[0]).abs().max((b[1] - a[1]).abs());
    let pieces = (edges == Edges::Graticular && span > SHORT).then(|| (span / PIECE).ceil())?;
    let [east, north] = [0, 1].map(|axis| (b[axis] - a[axis]).to_radians() / pieces);
    Some((0..pieces as usize).flat_map(move |piece| {
        POSITIONS_AND_WEIGHTS.map(|(position, weight)| {
            let along = piece as f64 + position;
            let (sin_lon, cos_lon) = libm::sincos(a[0].to_radians() + along * east);
            let (sin_lat, cos_lat) = libm::sincos(a[1].to_radians() + along * north);
            let northward = [-cos_lon * sin_lat, -sin_lon * sin_lat, cos_lat].map(|x| x * north);
            let step = plus(northward, east * cos_lat, [-sin_lon, cos_lon, 0.0]);
            ([cos_lon * cos_lat, sin_lon * cos_lat, sin_lat], step.map(|x| x * weight))
        })
    }))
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

/// The integral of the direction over one side of a ring on the globe, summed along its edges.
struct RoundRing {
    /// From the first vertex, the terms of a small ring keep their digits.
    first: Vector,
    moment: Vector,
    perimeter: f64,
}

impl RoundRing {
    fn new(first: Vector) -> Self {
        Self { first, moment: [0.0; 3], perimeter: 0.0 }
    }

    fn add_step(&mut self, point: Vector, step: Vector, length: f64) {
        self.moment = plus(self.moment, 0.5, cross(minus(point, self.first), step));
        self.perimeter += length;
    }

    fn add_arc(&mut self, a: Vector, b: Vector, chord: f64) {
        let (axis, arc) = (normal(a, b), angle(square_between(a, b)));
        let excess = if arc > 1e-4 { arc / libm::sin(arc) - 1.0 } else { arc * arc / 6.0 };
        let triangle = cross(minus(a, self.first), minus(b, self.first));
        self.moment = plus(plus(self.moment, 0.5, triangle), 0.5 * excess, axis);
        self.perimeter += chord;
    }

    /// The moment's length, which is negative if the inside is the other side, and the moment.
    fn area(self, ring: &[Vector], places: &[Place], edges: Edges) -> (f64, Vector) {
        let Self { moment, perimeter, .. } = self;
        let side = match edges {
            Edges::Graticular => {
                flat_area(&Vec::from_iter(places.iter().map(|&[x, y]| [x, y, 0.0]))).0
            }
            _ => ring.iter().map(|&it| dot(it, moment)).sum(),
        };
        let (size, noise) = (dot(moment, moment).sqrt(), THINNEST * perimeter);
        if size > noise {
            return (size.copysign(side), moment);
        }
        // A band around the globe has an area but no direction. A ring that doubles back has neither.
        let band = if edges == Edges::Graticular { side.to_radians().to_radians() } else { 0.0 };
        (if band.abs() > noise { band } else { 0.0 }, [0.0; 3])
    }
}
