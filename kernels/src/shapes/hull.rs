//! Convex hulls on a plane, by Andrew's monotone chain.

use super::plane::turn;
use super::vector::Place;

/// Leaves the corners of the hull of some finite points, anticlockwise from the least.
pub fn convex_hull(points: &mut Vec<Place>) {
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
