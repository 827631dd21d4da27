//! Edges on the globe. One that is straight in longitude and latitude is halved until great circles can stand for it.

use super::bounds::Bounds;
use super::gap::Gap;
use super::outline::Edges;
use super::packed::RUN;
use super::plane::{meeting, segments};
use super::vector::{Place, Vector, cross, dot, minus, normal, plus, square_between};
use crate::metric::sphere::{RADIUS, degrees, quick_unit_vector};
use crate::simd::{InstructionSet, dispatch};

/// A shorter chord, of under a micrometre, may be rounding alone.
pub(super) const TOUCHING: f64 = 1e-13;
/// How far an arc may be from the piece of an edge that it stands for.
const TOLERANCE: f64 = 0.04 / RADIUS;
/// The bound on that holds for pieces of up to so many degrees.
const LONGEST_PIECE: f64 = 20.0;

pub(super) fn unit_vectors(places: &[Place]) -> Vec<Vector> {
    let mut units = vec![[0.0; 3]; places.len()];
    fill(&mut units, places);
    units
}

fn fill(units: &mut [Vector], places: &[Place]) {
    if let [place] = places {
        units[0] = quick_unit_vector(*place);
        return;
    }
    dispatch!(InstructionSet::best(), _simd => for (unit, &place) in units.iter_mut().zip(places) {
        *unit = quick_unit_vector(place);
    });
}

pub(super) fn check_arcs(units: &[Vector]) -> Result<(), &'static str> {
    match units.array_windows().any(|&[a, b]| square_between(a, b.map(|x| -x)) < 1e-18) {
        true => Err(
            "an edge joins opposite points of the globe, so it has no one course. Put a vertex between them",
        ),
        false => Ok(()),
    }
}

/// Of a run, and of the arcs that may stand for it.
pub(super) fn bounds(edges: Edges, places: &[Place], units: &[Vector]) -> Bounds {
    let bulge = |[a, b]: [usize; 2]| match edges {
        Edges::GreatCircles => square_between(units[a], units[b]) / 4.0,
        // Twice what the second derivative allows the edge itself.
        _ => {
            ((places[b][0] - places[a][0]).abs() + (places[b][1] - places[a][1]).abs())
                .to_radians()
                .powi(2)
                / 4.0
        }
    };
    let margin = segments(places.len()).map(bulge).fold(0.0, f64::max);
    units[1..]
        .iter()
        .fold(Bounds::at(units[0]), |all, &it| all.with(Bounds::at(it)))
        .padded(margin + 2.0 * TOUCHING)
}

#[derive(Clone, Copy)]
struct Piece {
    places: [Place; 2],
    units: [Vector; 2],
    is_graticular: bool,
}

/// A point of an arc.
#[derive(Clone, Copy)]
enum Foot {
    Vertex(Place),
    Direction(Vector),
}

impl Piece {
    /// How far it may stray from the great circle between its ends.
    #[inline(always)]
    fn deviation(&self) -> f64 {
        let [east, north] = [0, 1].map(|axis| (self.places[1][axis] - self.places[0][axis]).abs());
        match self.is_graticular {
            false => 0.0,
            true if east + north > LONGEST_PIECE => f64::INFINITY,
            true => {
                // No less than the greatest product of the latitude's sine and cosine.
                let bend = (90.0 - self.places[0][1].abs().min(self.places[1][1].abs()))
                    .to_radians()
                    .min(0.5);
                east.to_radians() * (bend * east + 2.0 * north).to_radians() / 6.0
            }
        }
    }

    /// The half that starts nearer to `unit` comes first.
    fn halves(&self, unit: Vector) -> [Self; 2] {
        let place = [0, 1].map(|axis| self.places[0][axis].midpoint(self.places[1][axis]));
        let middle = quick_unit_vector(place);
        let first =
            Self { places: [self.places[0], place], units: [self.units[0], middle], ..*self };
        let second =
            Self { places: [place, self.places[1]], units: [middle, self.units[1]], ..*self };
        if dot(unit, minus(self.units[0], self.units[1])) > 0.0 {
            [first, second]
        } else {
            [second, first]
        }
    }

    /// The square of the chord from `unit` to the arc's nearest point, and that point.
    #[inline(always)]
    fn foot(&self, unit: Vector) -> (f64, Foot) {
        let ([a, b], axis) = (self.units, normal(self.units[0], self.units[1]));
        let (from_a, from_b, size) = (minus(unit, a), minus(unit, b), dot(axis, axis));
        // A shorter arc has no direction to speak of.
        if size > TOUCHING * TOUCHING
            && dot(from_a, cross(axis, a)) > 0.0
            && dot(from_b, cross(b, axis)) > 0.0
        {
            let share = dot(from_a, axis) / size;
            let sine_squared = (share * share * size).min(1.0);
            return (
                2.0 * sine_squared / (1.0 + (1.0 - sine_squared).sqrt()),
                Foot::Direction(plus(unit, -share, axis)),
            );
        }
        let [to_a, to_b] = [dot(from_a, from_a), dot(from_b, from_b)];
        if to_a <= to_b {
            (to_a, Foot::Vertex(self.places[0]))
        } else {
            (to_b, Foot::Vertex(self.places[1]))
        }
    }

    /// Where their arcs cross.
    fn crossing(&self, other: &Self) -> Option<Vector> {
        let ([a, b], [c, d]) = (self.units, other.units);
        let (own, theirs) = (normal(a, b), normal(c, d));
        let sides = [
            dot(own, minus(c, a)),
            -dot(own, minus(d, a)),
            -dot(theirs, minus(a, c)),
            dot(theirs, minus(b, c)),
        ];
        let agree = sides.iter().all(|&side| side > 0.0) || sides.iter().all(|&side| side < 0.0);
        // Along one circle the signs are rounding alone.
        let point = plus(c.map(|x| x * sides[1].abs()), sides[0].abs(), d);
        (agree && dot(cross(a, point), own) >= 0.0 && dot(cross(point, b), own) >= 0.0)
            .then_some(point)
    }

    /// As [`foot`](Self::foot), from the arc of a `query`.
    #[inline(always)]
    fn nearest(&self, query: &Self) -> (f64, Foot) {
        let first = self.foot(query.units[0]);
        if query.places[0] == query.places[1] {
            return first;
        }
        let own = [0, 1].map(|end| (query.foot(self.units[end]).0, Foot::Vertex(self.places[end])));
        let ends = own.into_iter().chain([self.foot(query.units[1])]);
        let nearest = ends.fold(first, |best, it| if it.0 < best.0 { it } else { best });
        // The plane has decided for two straight edges.
        let crossing =
            (!self.is_graticular || !query.is_graticular).then(|| query.crossing(self)).flatten();
        crossing.map_or(nearest, |point| (0.0, Foot::Direction(point)))
    }
}

fn approach(query: &Piece, other: &Piece, gap: &mut Gap) {
    let ((square, foot), own, theirs) =
        (other.nearest(query), query.deviation(), other.deviation());
    if own.max(theirs) <= TOLERANCE {
        return gap.offer(if square < TOUCHING * TOUCHING { 0.0 } else { square }, || match foot {
            Foot::Vertex(place) => place,
            Foot::Direction(direction) => degrees(direction),
        });
    }
    // Uncrossed, the arcs of two straight edges may seem farther apart than they are.
    let has_crossed =
        || query.is_graticular && other.is_graticular && query.crossing(other).is_some();
    let least = square.sqrt() - own - theirs - 4.0 * TOLERANCE;
    if least > 0.0
        && least * least > gap.square
        && (query.places[0] == query.places[1] || !has_crossed())
    {
        return;
    }
    match own > theirs {
        true => query.halves(other.units[0]).iter().for_each(|half| approach(half, other, gap)),
        false => other.halves(query.units[0]).iter().for_each(|half| approach(query, half, gap)),
    }
}

/// Between a run of the query and one of its neighbour.
pub(super) fn measure(runs: [(Edges, &[Place]); 2], gap: &mut Gap) {
    let mut units = [[[0.0; 3]; RUN]; 2];
    units.iter_mut().zip(runs).for_each(|(units, run)| fill(units, run.1));
    let pieces = |side: usize| {
        let ((edges, places), units) = (runs[side], &units[side]);
        let is_graticular = edges == Edges::Graticular || places.len() == 1;
        segments(places.len()).map(move |[a, b]| Piece {
            places: [places[a], places[b]],
            units: [units[a], units[b]],
            is_graticular,
        })
    };
    for own in pieces(0) {
        for theirs in pieces(1) {
            // Longitudes may run to 180 or to 360.
            let turns =
                if (own.places[0][0] - theirs.places[0][0]).abs() + span(&own) + span(&theirs)
                    < 359.0
                {
                    &[0.0][..]
                } else {
                    &[0.0, -360.0, 360.0]
                };
            let meets = |turn: &f64| meeting(own.places.map(|[x, y]| [x + turn, y]), theirs.places);
            match turns.iter().filter(|_| own.is_graticular && theirs.is_graticular).find_map(meets)
            {
                Some(shared) => gap.offer(0.0, || shared),
                None => approach(&own, &theirs, gap),
            }
        }
    }
}

#[inline(always)]
fn span(piece: &Piece) -> f64 {
    (piece.places[1][0] - piece.places[0][0]).abs()
}
