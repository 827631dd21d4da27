//! The least distance between two shapes, by a descent of both their trees.

use super::bounds::Node;
use super::packed::Shape;
use super::vector::Place;
use super::{globe, plane};
use crate::metric::{Metric, sphere};

/// The nearest approach so far.
pub(super) struct Gap {
    /// Until one is found, the greatest that is of use.
    pub square: f64,
    pub is_found: bool,
    /// The neighbour's point, if it is wanted. Of several, the least.
    nearest: Option<Place>,
}

impl Gap {
    pub fn within(square: f64) -> Self {
        Self { square, is_found: false, nearest: None }
    }

    #[inline(always)]
    pub fn offer(&mut self, square: f64, point: impl FnOnce() -> Place) {
        if square <= self.square {
            if let Some(known) = &mut self.nearest {
                let point = point();
                if square < self.square || !self.is_found || point < *known {
                    *known = point;
                }
            }
            (self.square, self.is_found) = (square, true);
        }
    }

    #[inline(always)]
    fn may_gain(&self, square: f64) -> bool {
        square <= self.square && !(self.square == 0.0 && self.is_found && self.nearest.is_none())
    }

    /// Between the outlines beneath a node of the query and one of its neighbour.
    pub fn descend(&mut self, (query, own): (&Shape, Node), (other, theirs): (&Shape, Node)) {
        if own.is_leaf() && theirs.is_leaf() {
            let runs =
                [query.run(own.first as usize).places, other.run(theirs.first as usize).places];
            return match query.is_on_globe() {
                true => globe::measure([(query.edges, runs[0]), (other.edges, runs[1])], self),
                false => plane::measure(runs[0], runs[1], self),
            };
        }
        let (near, far) = (query.bounds(own), other.bounds(theirs));
        let splits_own = theirs.is_leaf() || (!own.is_leaf() && near.girth() > far.girth());
        let children = match splits_own {
            true => own.nearer_first(|it| query.bounds(it).square_to(far)),
            false => theirs.nearer_first(|it| other.bounds(it).square_to(near)),
        };
        for (square, child) in children {
            if self.may_gain(square) {
                let [own, theirs] = if splits_own { [child, theirs] } else { [own, child] };
                self.descend((query, own), (other, theirs));
            }
        }
    }

    fn between(mut self, query: &Shape, other: &Shape) -> Self {
        for (inner, outer) in [(query, other), (other, query)] {
            if let Some(area) = outer.area() {
                inner.path_starts(inner.root(), Some(area), |place| {
                    if self.may_gain(0.0) && outer.contains(place) {
                        self.offer(0.0, || place);
                    }
                });
            }
        }
        if self.may_gain(0.0) {
            self.descend((query, query.root()), (other, other.root()));
        }
        self
    }
}

impl Shape<'_> {
    /// The distance to another with the same kind of surface.
    pub fn distance(&self, other: &Self) -> f64 {
        self.reported(other, Gap::within(f64::INFINITY).between(self, other).square)
    }

    /// The point of `other` that is nearest to it.
    pub fn nearest_point(&self, other: &Self) -> Place {
        let gap =
            Gap { nearest: Some(other.first), ..Gap::within(f64::INFINITY) }.between(self, other);
        gap.nearest.unwrap_or(other.first)
    }

    /// Two points are as far apart as in any other join.
    #[inline]
    pub(super) fn reported(&self, other: &Self, square: f64) -> f64 {
        match [self.first, other.first] {
            _ if !self.is_on_globe() => square.sqrt(),
            [a, b] if self.is_point() && other.is_point() => {
                Metric::Haversine.distance(&sphere::embed(a[0], a[1]), &sphere::embed(b[0], b[1]))
            }
            _ => sphere::arc(square),
        }
    }
}
