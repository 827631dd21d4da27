//! Decides which other cells a ball can reach.
//!
//! Every test errs towards yes: a needless bound costs one message, a missing one loses a
//! neighbour.

use std::ops::Range;

use crate::points::{UNDERFLOW, rounding, squared_distance};
use crate::tree::{Boxes, Node};
use crate::{BoundingBox, distance};

/// Where a cell's rows lie. An oversized cell is cut into several that share its pivot.
#[derive(Clone, Copy, Debug)]
pub struct CellShape<'a> {
    pub pivot: &'a [f64],
    pub bounds: &'a BoundingBox,
}

struct OtherCell<'a> {
    number: usize,
    shape: CellShape<'a>,
    /// The distance from its pivot to the home cell's.
    separation: f64,
}

/// The other cells, as seen from one.
pub struct Surroundings<'a> {
    home_pivot: &'a [f64],
    /// Nearest first.
    others: Vec<OtherCell<'a>>,
    rounding: f64,
}

impl<'a> Surroundings<'a> {
    pub fn new(cells: &[CellShape<'a>], home: usize) -> Self {
        let home_pivot = cells[home].pivot;
        let others = cells.iter().enumerate().filter(|&(number, _)| number != home);
        let mut others: Vec<_> = others
            .map(|(number, &shape)| OtherCell {
                number,
                shape,
                separation: distance(home_pivot, shape.pivot),
            })
            .collect();
        others.sort_by(|a, b| a.separation.total_cmp(&b.separation));
        Self { home_pivot, others, rounding: rounding(home_pivot.len()) }
    }

    /// The cells that may hold a row within `radius` of `center`.
    pub fn crossed(&self, center: &[f64], radius: f64) -> impl Iterator<Item = usize> {
        let home_squared = squared_distance(center, self.home_pivot);
        // A row of the ball is nearer to the home pivot than to any pivot beyond this.
        let horizon = 2.0 * self.padded(home_squared.sqrt() + radius);
        let near = self.others.iter().take_while(move |other| other.separation <= horizon);
        near.filter(move |other| {
            !self.clears_bisector(center, radius, home_squared, other)
                && other.shape.bounds.distance(center) <= radius
        })
        .map(|other| other.number)
    }

    /// Whether the ball stays on the home side of the hyperplane between the two pivots.
    fn clears_bisector(
        &self,
        center: &[f64],
        radius: f64,
        home_squared: f64,
        other: &OtherCell,
    ) -> bool {
        let other_squared = squared_distance(center, other.shape.pivot);
        let slack = self.rounding * (other_squared.sqrt() + radius).powi(2) + UNDERFLOW * UNDERFLOW;
        radius.is_finite()
            && other_squared - home_squared > 2.0 * other.separation * (radius + UNDERFLOW) + slack
    }

    fn padded(&self, length: f64) -> f64 {
        length * (1.0 + 2.0 * self.rounding) + UNDERFLOW
    }

    /// The runs of leaves whose rows may have one of their k nearest in another cell.
    ///
    /// Needs no search: a node of more than k rows holds k neighbours within its diameter.
    pub fn border(&self, boxes: &Boxes, k: usize) -> Vec<Range<usize>> {
        let mut border: Vec<Range<usize>> = Vec::new();
        let mut pending = vec![(boxes.root(), f64::INFINITY)];
        while let Some((node, mut k_distance)) = pending.pop() {
            if !boxes.exists(node) {
                continue;
            }
            let rows = boxes.rows(node);
            let (center, half_diameter) = ball_around(boxes, node);
            if rows.len() > k {
                k_distance = 2.0 * half_diameter;
            }
            if self.crossed(&center, self.padded(half_diameter + k_distance)).next().is_none() {
                continue;
            }
            if node.level > 0 {
                pending.push((node.left_child().sibling(), k_distance));
                pending.push((node.left_child(), k_distance));
            } else if let Some(run) = border.last_mut().filter(|run| run.end == rows.start) {
                run.end = rows.end;
            } else {
                border.push(rows);
            }
        }
        border
    }
}

fn ball_around(boxes: &Boxes, node: Node) -> (Vec<f64>, f64) {
    let sides = boxes.sides(node);
    let center: Vec<f64> = sides.iter().map(|[low, high]| low.midpoint(*high)).collect();
    // The midpoint is rounded, so each half is measured.
    let halves = sides.iter().zip(&center).map(|([low, high], x)| (x - low).max(high - x));
    let radius = halves.map(|half| half * half).sum::<f64>().sqrt();
    (center, radius)
}
