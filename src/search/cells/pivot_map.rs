//! Which pivot a row belongs to.
//!
//! A *region* is a set of groups that share pivots, and no search leaves its region. A large group
//! is a region by itself. The other groups are hashed into *bundles*. Without groups, all rows are
//! one bundle.

use std::ops::Range;

use pknn_kernels::partition::{Pivots, rows_by_pivot};
use pknn_kernels::{InstructionSet, Metric, Points};
use serde::{Deserialize, Serialize};

use crate::rows::Coordinates;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Regions {
    /// The hashes of the groups that are the first regions, ascending.
    pub large_groups: Vec<u64>,
    pub bundles: usize,
}

impl Regions {
    pub fn len(&self) -> usize {
        self.large_groups.len() + self.bundles
    }

    pub fn of(&self, group_hash: u64) -> usize {
        let bundle = |_| self.large_groups.len() + (group_hash % self.bundles as u64) as usize;
        self.large_groups.binary_search(&group_hash).unwrap_or_else(bundle)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PivotMap {
    pub axes: usize,
    /// With none, each region holds a copy of all the rows.
    pub regions: Option<Regions>,
    pivots: Vec<f64>,
    /// Where each region's pivots end.
    region_ends: Vec<u32>,
}

impl PivotMap {
    pub fn new(axes: usize, regions: Regions, pivots: &[Pivots]) -> Self {
        let region_ends = pivots.iter().scan(0, |end, pivots| {
            *end += pivots.points().len() as u32;
            Some(*end)
        });
        let values = pivots.iter().flat_map(|pivots| pivots.points().values()).copied().collect();
        Self { axes, regions: Some(regions), pivots: values, region_ends: region_ends.collect() }
    }

    pub fn of_copies(axes: usize, copies: usize) -> Self {
        Self {
            axes,
            regions: None,
            pivots: vec![0.0; copies * axes],
            region_ends: (1..=copies as u32).collect(),
        }
    }

    pub fn pivots(&self) -> Points<'_> {
        Points::new(&self.pivots, self.axes)
    }

    fn pivots_of(&self, region: usize) -> Range<u32> {
        region.checked_sub(1).map_or(0, |before| self.region_ends[before])..self.region_ends[region]
    }

    /// The pivots of the same region.
    pub fn companions(&self, pivot: u32) -> Range<u32> {
        self.pivots_of(self.region_ends.partition_point(|&end| end <= pivot))
    }

    /// Routes to those of each region's pivots that `choose` returns.
    pub fn router(&self, metric: Metric, choose: impl Fn(Range<u32>) -> Vec<u32>) -> Router<'_> {
        let targets = (0..self.region_ends.len()).map(|region| {
            let numbers = choose(self.pivots_of(region));
            let pivots = (numbers.len() > 1)
                .then(|| Pivots::restore(self.pivots().take(&numbers), self.axes));
            Targets { numbers, pivots }
        });
        Router { pivot_map: self, metric, targets: targets.collect() }
    }
}

/// The pivots that one region's rows may go to.
struct Targets {
    numbers: Vec<u32>,
    /// If there is a choice.
    pivots: Option<Pivots>,
}

pub(super) struct Router<'a> {
    pivot_map: &'a PivotMap,
    metric: Metric,
    /// For each region.
    targets: Vec<Targets>,
}

impl Router<'_> {
    /// Each pivot that gets rows, with those rows. A region without pivots gives none.
    pub fn route(&self, coordinates: &Coordinates) -> Vec<(Option<u32>, Vec<u32>)> {
        let mut routed = Vec::new();
        match &self.pivot_map.regions {
            Some(regions) if regions.len() > 1 => {
                let region_of = |row| regions.of(coordinates.group_hash(row)) as u32;
                let members = rows_by_pivot(
                    &(0..coordinates.len()).map(region_of).collect::<Vec<_>>(),
                    regions.len(),
                );
                for (targets, members) in self.targets.iter().zip(members) {
                    let Some(pivots) = &targets.pivots else {
                        routed.push((targets.numbers.first().copied(), members));
                        continue;
                    };
                    let nearest = rows_by_nearest(
                        &coordinates.take_coordinates(&members),
                        self.metric,
                        pivots,
                    );
                    routed.extend(targets.numbers.iter().zip(nearest).map(
                        |(&pivot, positions)| {
                            (
                                Some(pivot),
                                positions.into_iter().map(|at| members[at as usize]).collect(),
                            )
                        },
                    ));
                }
            }
            _ => match &self.targets[0] {
                Targets { numbers, pivots: Some(pivots) } => {
                    routed.extend(numbers.iter().copied().map(Some).zip(rows_by_nearest(
                        coordinates,
                        self.metric,
                        pivots,
                    )));
                }
                Targets { numbers, .. } => {
                    routed.push((numbers.first().copied(), (0..coordinates.len() as u32).collect()))
                }
            },
        }
        routed.retain(|(_, rows)| !rows.is_empty());
        routed
    }
}

/// The rows of each pivot.
pub(super) fn rows_by_nearest(
    coordinates: &Coordinates,
    metric: Metric,
    pivots: &Pivots,
) -> Vec<Vec<u32>> {
    let mut nearest = Vec::with_capacity(coordinates.len());
    coordinates.for_each_piece(metric, |points| {
        nearest.extend(pivots.nearest(points, InstructionSet::best()))
    });
    rows_by_pivot(&nearest, pivots.points().len())
}
