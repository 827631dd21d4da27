//! Judges from a sample how well boxes and cells will prune.
//!
//! Both depend on the data's own dimension, which may be far below its number of columns. It shows
//! in how fast the distances to a row's first, second and later neighbours grow.

use std::ops::RangeInclusive;

use super::dense::Kernel;
use crate::metric::{Metric, squared_distance};
use crate::points::Points;

/// Narrow rows afford more probes, whose estimate is steadier.
const PROBED_VALUES: usize = 4096;
const PROBES: RangeInclusive<usize> = 32..=128;
const NEIGHBORS: usize = 8;
/// In one dimension, a quarter of all [`growth_at`] values lie below this: the lower quartile of a
/// gamma distribution of shape `NEIGHBORS - 1`. In d dimensions they are d times smaller.
const LOWER_QUARTILE: f64 = 5.08;
/// Above this dimension most rows lie near a boundary, so cells cost more than they save.
const MAX_FOR_CELLS: f64 = 4.5;
/// Above this a tree opens so many leaves that plain products are faster.
const MAX_FOR_TREES: f64 = 8.0;
/// Beyond this many columns, boxes fit even thin data loosely, and cost more than they save.
const MAX_COLUMNS_FOR_TREES: usize = 48;

/// A sample's intrinsic dimension, and the choices that follow from it.
#[derive(Clone, Copy, Debug)]
pub struct Pruning {
    axes: usize,
    dimension: f64,
}

impl Pruning {
    /// A larger sample is cut to this many rows.
    pub const SAMPLE_ROWS: usize = 2048;

    /// With so few axes that no data prunes badly, no sample is needed.
    pub fn known(axes: usize) -> Option<Self> {
        (axes as f64 <= MAX_FOR_CELLS).then_some(Self { axes, dimension: axes as f64 })
    }

    /// For rows that no box or cell rules out.
    pub const NONE: Self = Self { axes: usize::MAX, dimension: f64::INFINITY };

    /// `sample` is in random order.
    pub fn of(sample: Points) -> Self {
        let sample = sample.slice(0..sample.len().min(Self::SAMPLE_ROWS));
        let probes = (PROBED_VALUES / sample.dims()).clamp(*PROBES.start(), *PROBES.end());
        let probes = sample.rows().take(probes);
        let mut growths: Vec<f64> = probes.filter_map(|probe| growth_at(probe, sample)).collect();
        // Not the median: a probe in a cluster too small for the sample sees a jump, not a growth.
        growths.sort_by(f64::total_cmp);
        let dimension =
            growths.get(growths.len() / 4).map_or(0.0, |growth| LOWER_QUARTILE / growth);
        Self { axes: sample.dims(), dimension: dimension.min(sample.dims() as f64) }
    }

    /// Whether the rows lie on about a surface, so that few are near a cell's border.
    pub fn is_flat(self) -> bool {
        self.dimension < 2.5
    }

    pub fn suits_cells(self) -> bool {
        self.dimension <= MAX_FOR_CELLS
    }

    pub fn kernel(self, metric: Metric) -> Kernel {
        let suits_trees = self.dimension <= MAX_FOR_TREES && self.axes <= MAX_COLUMNS_FOR_TREES;
        if suits_trees && metric.is_geometric() {
            Kernel::KdTree
        } else {
            Kernel::for_scans(metric)
        }
    }
}

/// The sum in Levina and Bickel's estimate of a dimension.
fn growth_at(probe: &[f64], sample: Points) -> Option<f64> {
    let squares = sample.rows().map(|row| squared_distance(probe, row));
    let mut squares: Vec<f64> = squares.filter(|&square| square > 0.0).collect();
    if squares.len() < NEIGHBORS {
        return None;
    }
    let (nearer, last, _) = squares.select_nth_unstable_by(NEIGHBORS - 1, f64::total_cmp);
    Some(nearer.iter().map(|square| libm::log(*last / square) / 2.0).sum())
}
