//! Convex hulls on a map, by Andrew's monotone chain.

use super::outline::{Edges, Outline};
use super::plane::turn;
use super::vector::Place;

/// The vertices of many shapes that may be corners of their hull.
#[derive(Debug, Default)]
pub struct Corners {
    points: Vec<Place>,
    /// How many there were when the inner ones were last dropped.
    kept: usize,
    /// Then the map cannot be cut there.
    spans_prime_meridian: bool,
}

impl Corners {
    /// `outline` is usable.
    pub fn add(&mut self, outline: &Outline, edges: Edges) {
        let spans = |[a, b]: &[Place; 2]| {
            let takes_date_line = edges == Edges::GreatCircles && (a[0] - b[0]).abs() > 180.0;
            (a[0] < 0.0) != (b[0] < 0.0) && !takes_date_line
        };
        self.spans_prime_meridian |= outline.iter().any(|it| it.2.array_windows().any(spans));
        self.extend(&outline.vertices);
    }

    pub fn to_numbers(&self) -> Vec<f64> {
        [&[f64::from(self.spans_prime_meridian)], self.points.as_flattened()].concat()
    }

    /// Takes another's [`to_numbers`](Self::to_numbers).
    pub fn merge(&mut self, numbers: &[f64]) {
        self.spans_prime_meridian |= numbers[0] != 0.0;
        self.extend(numbers[1..].as_chunks().0);
    }

    pub fn bytes(&self) -> usize {
        self.points.capacity() * size_of::<Place>()
    }

    /// In degrees, its longitudes run from 0 to 360 if that makes it narrower.
    pub fn hull(&self, edges: Edges) -> Vec<Place> {
        let with_west_at = |turn: f64| {
            let turned = |&[x, y]: &Place| [if x < 0.0 { x + turn } else { x }, y];
            let mut corners = Vec::from_iter(self.points.iter().map(turned));
            convex_hull(&mut corners);
            corners
        };
        let width =
            |corners: &[Place]| corners.iter().map(|it| it[0] - corners[0][0]).fold(0.0, f64::max);
        let plain = with_west_at(0.0);
        (edges != Edges::Planar && !self.spans_prime_meridian)
            .then(|| with_west_at(360.0))
            // Only a cut that spares the date line is narrower by more than rounding.
            .filter(|turned| width(turned) < width(&plain) - 1e-6)
            .unwrap_or(plain)
    }

    fn extend(&mut self, more: &[Place]) {
        self.points.extend_from_slice(more);
        if self.points.len() > 2 * self.kept + 256 {
            // Each side of the prime meridian by itself, so that either cut of the globe can still be taken.
            let (mut west, mut east): (Vec<_>, Vec<_>) =
                self.points.iter().partition(|it| it[0] < 0.0);
            convex_hull(&mut west);
            convex_hull(&mut east);
            self.points = [west, east].concat();
            self.kept = self.points.len();
        }
    }
}

/// Leaves the corners of the hull of some finite points, anticlockwise from the least.
fn convex_hull(points: &mut Vec<Place>) {
    points.sort_unstable_by(|a, b| a.partial_cmp(b).expect("the points are finite"));
    points.dedup();
    if points.len() <= 2 {
        return;
    }
    let chain = |points: &mut dyn Iterator<Item = &Place>| {
        let mut corners: Vec<Place> = Vec::new();
        for &point in points {
            while corners.last_chunk().is_some_and(|&[a, b]| turn(a, b, point) <= 0.0) {
                corners.pop();
            }
            corners.push(point);
        }
        corners.pop();
        corners
    };
    *points = [chain(&mut points.iter()), chain(&mut points.iter().rev())].concat();
}
