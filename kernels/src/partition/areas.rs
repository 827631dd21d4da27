//! One bound for a whole cell: the area around it that holds all the neighbours of its queries.

use serde::{Deserialize, Serialize};

use super::crossing::{OtherCell, Surroundings};
use crate::metric::squared_distance;
use crate::points::{BoundingBox, Points};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SupportArea {
    /// The greatest radius of a query's ball.
    core_distance: f64,
    /// The farthest that a ball extends from the cell's pivot.
    support_distance: f64,
    centers: BoundingBox,
}

impl<'a> Surroundings<'a> {
    /// Widens the home cell's `area` to hold one more ball.
    pub fn cover(&self, area: &mut Option<SupportArea>, center: &[f64], radius: f64) {
        let centers = Points::new(center, center.len());
        let area = area.get_or_insert_with(|| SupportArea {
            core_distance: 0.0,
            support_distance: 0.0,
            centers: BoundingBox::around(centers),
        });
        let extent = self.extent(squared_distance(center, self.home_pivot), radius);
        area.core_distance = area.core_distance.max(radius);
        area.support_distance = area.support_distance.max(extent);
        area.centers.enclose(centers);
    }

    /// The cells whose areas, listed by cell number, reach into the home cell.
    ///
    /// `is_fenced` says that their queries are nearer to their own pivots than to the home pivot.
    pub fn supported(
        &'a self,
        areas: &'a [Option<SupportArea>],
        is_fenced: bool,
    ) -> impl Iterator<Item = Supported<'a>> {
        self.others.iter().filter_map(move |other| {
            let area = areas[other.shape.number as usize].as_ref()?;
            (other.separation <= 2.0 * area.support_distance).then_some(Supported {
                surroundings: self,
                other,
                area,
                is_fenced,
            })
        })
    }
}

/// Another cell, whose area reaches into the home cell.
pub struct Supported<'a> {
    surroundings: &'a Surroundings<'a>,
    other: &'a OtherCell<'a>,
    area: &'a SupportArea,
    is_fenced: bool,
}

impl Supported<'_> {
    pub fn number(&self) -> u32 {
        self.other.shape.number
    }

    /// Whether its area may hold `row`, a row of the home cell.
    pub fn holds(&self, row: &[f64]) -> bool {
        let Self { surroundings, other, area, is_fenced } = *self;
        let home_squared = || squared_distance(row, surroundings.home_pivot);
        area.centers.length_to(row, surroundings.metric) <= area.core_distance
            && squared_distance(row, other.shape.pivot).sqrt() <= area.support_distance
            && !(is_fenced
                && surroundings.clears_bisector(row, area.core_distance, home_squared(), other))
    }
}
