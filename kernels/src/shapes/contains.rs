//! Whether a polygon holds a point, by the even-odd rule.

use std::f64::consts::TAU;

use super::bounds::Bounds;
use super::globe::TOUCHING;
use super::outline::Edges;
use super::packed::Shape;
use super::plane::turn;
use super::vector::{Place, Vector, cross, dot, minus, normal, plus};
use crate::metric::sphere::quick_unit_vector;

/// Where a ray on the globe ends. No data has a vertex there, as it may at a pole.
const REFERENCE: Place = [-137.036_000_123_457, 88.314_159_265_358];

/// Whether the smaller side of a ring of great circles holds the reference.
pub(super) fn holds_reference(ring: &[Vector]) -> bool {
    let apex = quick_unit_vector(REFERENCE).map(|x| -x);
    // These triangles add up to the side that lacks it.
    let triangle = |&[a, b]: &[Vector; 2]| {
        let (from_a, from_b) = (plus(a, 1.0, apex), plus(b, 1.0, apex));
        2.0 * libm::atan2(dot(apex, normal(a, b)), dot(from_a, from_b))
    };
    ring.array_windows().map(triangle).sum::<f64>().abs() > TAU
}

impl Shape<'_> {
    /// For a point on its outline the answer may be either.
    pub(super) fn contains(&self, place: Place) -> bool {
        // For each edge that the ray crosses, its polygon. The same at other turns of longitude count apart.
        let mut crossed = Vec::new();
        match self.edges {
            Edges::Planar => {
                let meets = |it: Bounds| {
                    it.low[0] <= place[0] && place[0] <= it.high[0] && place[1] <= it.high[1]
                };
                self.crossings(meets, |polygon, edge| {
                    crossed.extend(is_above(edge, place).then_some((polygon, 0)))
                });
            }
            Edges::Graticular => {
                let ([x, y, _], z) =
                    (quick_unit_vector([place[0], 0.0]), quick_unit_vector(place)[2]);
                let meets = |it: Bounds| {
                    it.high[2] >= z - TOUCHING
                        && straddles(it, [-y, x, 0.0])
                        && it.along([x, y, 0.0])[1] >= -TOUCHING
                };
                self.crossings(meets, |polygon, edge| {
                    let turns = (-1..=1).filter(|&turns| {
                        is_above(edge, [place[0] + 360.0 * f64::from(turns), place[1]])
                    });
                    crossed.extend(turns.map(|turns| (polygon, turns)));
                });
            }
            Edges::GreatCircles => {
                let (start, end) = (quick_unit_vector(place), quick_unit_vector(REFERENCE));
                let axis = normal(start, end);
                crossed.extend(self.flipped.iter().map(|&polygon| (polygon as u32, 0)));
                self.crossings(
                    |it| straddles(it, axis),
                    |polygon, edge| {
                        let [a, b] = edge.map(quick_unit_vector);
                        let [left, right] = [a, b].map(|it| dot(axis, minus(it, start)));
                        let point = plus(a.map(|x| x * right.abs()), left.abs(), b);
                        let is_on_ray = || {
                            dot(cross(start, point), axis) > 0.0
                                && dot(cross(point, end), axis) > 0.0
                        };
                        crossed.extend(
                            ((left > 0.0) != (right > 0.0) && is_on_ray()).then_some((polygon, 0)),
                        );
                    },
                );
            }
        }
        crossed.sort_unstable();
        crossed.chunk_by(|a, b| a == b).any(|edges| edges.len() % 2 == 1)
    }

    /// Visits the polygons' edges in the boxes that a ray `meets`.
    fn crossings(&self, meets: impl Fn(Bounds) -> bool, mut visit: impl FnMut(u32, [Place; 2])) {
        self.root().visit(&|node| meets(self.bounds(node)), &mut |leaf| {
            let run = self.run(leaf);
            run.polygon.into_iter().for_each(|polygon| {
                run.places.array_windows().for_each(|&edge| visit(polygon, edge))
            });
        });
    }

    /// On the globe an area bulges past its outline's box only where it holds the end of an axis.
    pub(super) fn bounds_with_interior(&self) -> Bounds {
        const ENDS: [(Place, usize); 6] = [
            ([0.0, 0.0], 0),
            ([180.0, 0.0], 0),
            ([90.0, 0.0], 1),
            ([-90.0, 0.0], 1),
            ([0.0, 90.0], 2),
            ([0.0, -90.0], 2),
        ];
        let outline = self.bounds(self.root());
        let surrounds = |axis: usize| {
            (0..3).all(|other| {
                other == axis || (outline.low[other] <= 0.0 && outline.high[other] >= 0.0)
            })
        };
        let held = ENDS.into_iter().filter(|&(end, axis)| surrounds(axis) && self.contains(end));
        held.fold(outline, |all, (end, _)| {
            all.with(Bounds::at(quick_unit_vector(end)).padded(TOUCHING))
        })
    }
}

#[inline(always)]
fn straddles(bounds: Bounds, normal: Vector) -> bool {
    let [least, most] = bounds.along(normal);
    least <= TOUCHING && most >= -TOUCHING
}

/// Whether the edge passes north of the point. A vertex that is due north counts for one of its two edges.
#[inline(always)]
fn is_above([a, b]: [Place; 2], place: Place) -> bool {
    (a[0] > place[0]) != (b[0] > place[0]) && (turn(a, b, place) < 0.0) == (b[0] > a[0])
}
