//! Decides which other cells a ball can reach.
//!
//! Every test errs towards yes: a needless bound costs one message, a missing one loses a
//! neighbour. A ball's radius is a length in the metric's norm; see [`Metric::reach`].

use std::ops::Range;

use crate::index::kd_tree::{Boxes, Node};
use crate::metric::{Metric, UNDERFLOW, rounding, squared_distance};
use crate::points::{BoundingBox, Stored};

/// Where a cell's rows lie. An oversized cell is cut into several that share its pivot.
#[derive(Clone, Copy, Debug)]
pub struct CellShape<'a> {
    pub number: u32,
    pub pivot: &'a [f64],
    pub bounds: &'a BoundingBox,
}

pub(super) struct OtherCell<'a> {
    pub shape: CellShape<'a>,
    /// The euclidean distance from its pivot to the home cell's.
    pub separation: f64,
    /// The same, as the dual of the metric's norm measures it.
    dual_separation: f64,
}

/// The other cells, as seen from one.
pub struct Surroundings<'a> {
    pub(super) metric: Metric,
    pub(super) home_pivot: &'a [f64],
    /// Nearest first.
    pub(super) others: Vec<OtherCell<'a>>,
    stretch: f64,
}

impl<'a> Surroundings<'a> {
    pub fn new(
        metric: Metric,
        home_pivot: &'a [f64],
        others: impl Iterator<Item = CellShape<'a>>,
    ) -> Self {
        let other = |shape: CellShape<'a>| {
            let between = || home_pivot.iter().zip(shape.pivot).map(|(a, b)| a - b);
            let separation = Metric::Euclidean.length(between());
            OtherCell { shape, separation, dual_separation: metric.dual_length(between()) }
        };
        let mut others: Vec<_> = others.map(other).collect();
        others.sort_by(|a, b| a.separation.total_cmp(&b.separation));
        Self { metric, home_pivot, others, stretch: metric.stretch(home_pivot.len()) }
    }

    pub fn len(&self) -> usize {
        self.others.len()
    }

    pub fn is_empty(&self) -> bool {
        self.others.is_empty()
    }

    /// The cells that may hold a row within `radius` of `center`, which may lie anywhere.
    pub fn crossed(&self, center: &[f64], radius: f64) -> impl Iterator<Item = u32> {
        let home_squared = squared_distance(center, self.home_pivot);
        // A row of the ball is nearer to the home pivot than to any pivot beyond this.
        let horizon = 2.0 * self.extent(home_squared, radius);
        let near = self.others.iter().take_while(move |other| other.separation <= horizon);
        near.filter(move |other| {
            !self.clears_bisector(center, radius, home_squared, other)
                && other.shape.bounds.length_to(center, self.metric) <= radius
        })
        .map(|other| other.shape.number)
    }

    /// For each row, a distance that no row of another cell is nearer than. Fastest if each lies near the next.
    pub fn clearances(&self, rows: Stored) -> Vec<f64> {
        /// A row this near to a measured one, as a share of that one's clearance, takes what is left of it.
        const SHARE: f64 = 0.25;
        let (mut clearances, mut measured, mut known) =
            (Vec::with_capacity(rows.len()), Vec::new(), -1.0);
        rows.for_each(0..rows.len() as u32, |row| {
            let mut step =
                self.padded(self.metric.length(row.iter().zip(&measured).map(|(a, b)| a - b)));
            if step > SHARE * known {
                row.clone_into(&mut measured);
                (known, step) = (self.clearance(row), 0.0);
            }
            clearances.push(self.metric.least_distance_at(known - step, row.len()));
        });
        clearances
    }

    /// The length within which [`crossed`](Self::crossed) finds no cell.
    fn clearance(&self, center: &[f64]) -> f64 {
        let (home_squared, mut least) = (squared_distance(center, self.home_pivot), f64::INFINITY);
        for other in &self.others {
            if other.separation > 2.0 * self.extent(home_squared, least) {
                break;
            }
            let gain = squared_distance(center, other.shape.pivot) - home_squared;
            // A little short, so that the exact test agrees.
            let wall = 0.999 * gain / (2.0 * other.dual_separation);
            let wall =
                if self.clears_bisector(center, wall, home_squared, other) { wall } else { 0.0 };
            least = least.min(wall.max(other.shape.bounds.length_to(center, self.metric)));
        }
        least
    }

    /// How far from the home pivot a ball extends, in euclidean terms.
    pub(super) fn extent(&self, home_squared: f64, radius: f64) -> f64 {
        self.padded(home_squared.sqrt() + radius * self.stretch)
    }

    /// Whether the ball stays on the home side of the hyperplane between the two pivots.
    ///
    /// A step of length r changes the difference of the squares by at most 2r times the pivots'
    /// dual separation.
    pub(super) fn clears_bisector(
        &self,
        center: &[f64],
        radius: f64,
        home_squared: f64,
        other: &OtherCell,
    ) -> bool {
        // Parts of one cell share a pivot, so no hyperplane lies between them.
        if other.separation == 0.0 {
            return false;
        }
        let other_squared = squared_distance(center, other.shape.pivot);
        let farthest = other_squared.sqrt() + radius * self.stretch;
        let slack = rounding(self.home_pivot.len()) * farthest * farthest + UNDERFLOW * UNDERFLOW;
        radius.is_finite()
            && other_squared - home_squared
                > 2.0 * other.dual_separation * (radius + UNDERFLOW) + slack
    }

    fn padded(&self, length: f64) -> f64 {
        self.metric.padded(length, self.home_pivot.len())
    }

    /// The runs of leaves whose rows may have a neighbour in another cell, found without a search.
    ///
    /// No neighbour is farther than `radius`. `enough_within` gives, for a node's rows, a length
    /// within which one of them has enough neighbours, so that all have within a diameter more.
    /// It is also told whether each of those rows is sure to have another at a distance above 0.
    pub fn border(
        &self,
        boxes: &Boxes,
        radius: f64,
        enough_within: impl Fn(Range<usize>, bool) -> f64,
    ) -> Vec<Range<usize>> {
        let mut border: Vec<Range<usize>> = Vec::new();
        let (mut pending, mut center) = (vec![(boxes.root(), radius)], Vec::new());
        while let Some((node, radius)) = pending.pop() {
            if !boxes.exists(node) {
                continue;
            }
            let rows = boxes.rows(node);
            let half_diameter = self.ball_around(boxes, node, &mut center);
            let is_spread = half_diameter > self.padded(0.0) * center.len() as f64;
            let radius = radius
                .min(self.padded(enough_within(rows.clone(), is_spread) + 2.0 * half_diameter));
            if self.crossed(&center, self.padded(half_diameter + radius)).next().is_none() {
                continue;
            }
            if node.level > 0 {
                pending.push((node.left_child().sibling(), radius));
                pending.push((node.left_child(), radius));
            } else if let Some(run) = border.last_mut().filter(|run| run.end == rows.start) {
                run.end = rows.end;
            } else {
                border.push(rows);
            }
        }
        border
    }

    /// Sets `center`, and returns the radius.
    fn ball_around(&self, boxes: &Boxes, node: Node, center: &mut Vec<f64>) -> f64 {
        let sides = boxes.sides(node);
        center.clear();
        center.extend(sides.iter().map(|[low, high]| low.midpoint(*high)));
        // The midpoint is rounded, so each half is measured.
        let halves = sides.iter().zip(center).map(|([low, high], x)| (*x - low).max(high - *x));
        self.metric.length(halves)
    }
}
