//! Segments on a plane. Whether two touch is decided exactly.

use robust::{Coord, orient2d};

use super::bounds::greater;
use super::gap::Gap;
use super::vector::Place;

/// Twice the triangle's area, whose sign is exact: positive if `c` is left of the line from `a` to `b`.
#[inline(always)]
pub(super) fn turn(a: Place, b: Place, c: Place) -> f64 {
    let [a, b, c] = [a, b, c].map(|[x, y]| Coord { x, y });
    orient2d(a, b, c)
}

/// The square of the length between their boxes.
#[inline(always)]
fn box_square([a, b]: [Place; 2], [c, d]: [Place; 2]) -> f64 {
    let [x, y] = [0, 1].map(|axis| {
        let (own, other) = (
            [-greater(-a[axis], -b[axis]), greater(a[axis], b[axis])],
            [-greater(-c[axis], -d[axis]), greater(c[axis], d[axis])],
        );
        greater(greater(own[0] - other[1], other[0] - own[1]), 0.0)
    });
    x * x + y * y
}

/// Offers the point of the segment that is nearest to `point`. Where the neighbour is the point, that is offered.
#[inline(always)]
fn foot(point: Place, [a, b]: [Place; 2], least: f64, is_neighbors: bool, gap: &mut Gap) {
    let (edge, from) =
        ([b[0] - a[0], b[1] - a[1]], |end: Place| [point[0] - end[0], point[1] - end[1]]);
    let dot = |u: Place, v: Place| u[0] * v[0] + u[1] * v[1];
    let (along, length) = (dot(from(a), edge), dot(edge, edge));
    if along <= 0.0 || dot(from(b), edge) >= 0.0 || length == 0.0 {
        let end = if along <= 0.0 { a } else { b };
        return gap.offer(dot(from(end), from(end)), || if is_neighbors { point } else { end });
    }
    let height = turn(a, b, point) / length.sqrt();
    let nearest = || {
        if is_neighbors || height == 0.0 {
            point
        } else {
            [0, 1].map(|axis| a[axis] + along / length * edge[axis])
        }
    };
    // Never below its box's, so that no search depends on which boxes it entered.
    gap.offer((height * height).max(least), nearest);
}

/// A point that two segments share.
pub(super) fn meeting([a, b]: [Place; 2], [c, d]: [Place; 2]) -> Option<Place> {
    if box_square([a, b], [c, d]) > 0.0 {
        return None;
    }
    let sides = [(a, [c, d]), (b, [c, d]), (c, [a, b]), (d, [a, b])]
        .map(|(end, other)| (turn(other[0], other[1], end), end, other));
    if let Some(&(_, end, _)) =
        sides.iter().find(|(side, end, other)| *side == 0.0 && box_square([*end; 2], *other) == 0.0)
    {
        return Some(end);
    }
    let part = |a: f64, b: f64| (a < 0.0 && b > 0.0) || (a > 0.0 && b < 0.0);
    let share = sides[2].0 / (sides[2].0 - sides[3].0);
    (part(sides[0].0, sides[1].0) && part(sides[2].0, sides[3].0))
        .then(|| [0, 1].map(|axis| c[axis] + share * (d[axis] - c[axis])))
}

/// The edges of a run, as positions. A lone vertex is one of no length.
#[inline(always)]
pub(super) fn segments(vertices: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..(vertices - 1).max(1)).map(move |at| [at, (at + 1).min(vertices - 1)])
}

/// Between a run of the query and one of its neighbour.
#[inline]
pub(super) fn measure(query: &[Place], other: &[Place], gap: &mut Gap) {
    for own in segments(query.len()).map(|ends| ends.map(|at| query[at])) {
        for theirs in segments(other.len()).map(|ends| ends.map(|at| other[at])) {
            let least = box_square(own, theirs);
            if least > gap.square {
                continue;
            }
            if query.len() == 1 {
                foot(own[0], theirs, least, false, gap);
            } else if let Some(shared) = meeting(own, theirs) {
                gap.offer(0.0, || shared);
            } else {
                own.into_iter()
                    .filter(|_| other.len() > 1)
                    .for_each(|end| foot(end, theirs, least, false, gap));
                theirs.into_iter().for_each(|end| foot(end, own, least, true, gap));
            }
        }
    }
}
