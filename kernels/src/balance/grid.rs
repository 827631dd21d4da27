//! Numbers the bins of several columns.
//!
//! A *table* is the product of some features' bins, once for each *stratum*, which is a bin of the
//! given columns. A few features share one table; more have one each, and their Js are added.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const MAX_JOINT_FEATURES: usize = 3;
pub const MAX_BINS: usize = 1_000_000;
pub const MAX_PARTS: usize = 4096;
/// Bins times parts.
pub const MAX_COUNTS: usize = 1 << 24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grid {
    /// The bins of each feature, and then of each given column. Each one's last is for NULL.
    sizes: Vec<usize>,
    /// How many of each axis's first bins count even while they are empty.
    fixed: Vec<usize>,
    tables: Vec<Table>,
    features: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Table {
    features: Range<usize>,
    first_bin: usize,
    stratum_bins: usize,
    strata: usize,
}

/// A value on an edge goes to the upper bin, and NaN to the one after the last.
pub fn bins_of(values: &[f64], edges: &[f64]) -> Vec<u32> {
    /// Up to this many edges, comparing with all of them is vectorised, and faster than a search.
    const FEW: usize = 32;
    let null = edges.len() as u32 + 1;
    let mut bins: Vec<_> = values.iter().map(|x| if x.is_nan() { null } else { 0 }).collect();
    if edges.len() <= FEW {
        for edge in edges {
            bins.iter_mut().zip(values).for_each(|(bin, x)| *bin += u32::from(edge <= x));
        }
    } else {
        for (bin, x) in bins.iter_mut().zip(values) {
            *bin += edges.partition_point(|edge| edge <= x) as u32;
        }
    }
    bins
}

impl Grid {
    /// Each axis has its bins beside NULL's, and whether they count while empty. None if that
    /// makes more than [`MAX_BINS`].
    pub fn new(axes: &[(usize, bool)], features: usize) -> Option<Self> {
        let sizes: Vec<_> = axes.iter().map(|(bins, _)| bins + 1).collect();
        let fixed = axes.iter().map(|&(bins, is_fixed)| if is_fixed { bins } else { 0 }).collect();
        let product =
            |sizes: &[usize]| sizes.iter().try_fold(1usize, |all, &it| all.checked_mul(it));
        let (strata, mut tables, mut first_bin) = (product(&sizes[features..])?, Vec::new(), 0);
        let width = if features <= MAX_JOINT_FEATURES { features } else { 1 };
        for first in (0..features).step_by(width) {
            let stratum_bins = product(&sizes[first..first + width])?;
            tables.push(Table { features: first..first + width, first_bin, stratum_bins, strata });
            let end = stratum_bins.checked_mul(strata)?.checked_add(first_bin);
            first_bin = end.filter(|&end| end <= MAX_BINS)?;
        }
        Some(Self { sizes, fixed, tables, features })
    }

    pub fn bins(&self) -> usize {
        self.tables.iter().map(|table| table.stratum_bins * table.strata).sum()
    }

    /// A row has one bin in each.
    pub fn tables(&self) -> usize {
        self.tables.len()
    }

    /// The columns of a table, most significant first.
    fn axes(&self, table: usize) -> impl DoubleEndedIterator<Item = usize> {
        (self.features..self.sizes.len()).chain(self.tables[table].features.clone())
    }

    /// Each row's bin in each table, from its bin on each axis.
    pub fn combine(&self, columns: &[Vec<u32>]) -> Vec<Vec<u32>> {
        let in_table = |(at, table): (usize, &Table)| {
            let mut bins = vec![0; columns[0].len()];
            for axis in self.axes(at) {
                let size = self.sizes[axis] as u32;
                bins.iter_mut().zip(&columns[axis]).for_each(|(bin, own)| *bin = *bin * size + own);
            }
            bins.iter_mut().for_each(|bin| *bin += table.first_bin as u32);
            bins
        };
        self.tables.iter().enumerate().map(in_table).collect()
    }

    /// The bin that has these `(axis, bin)`s, if they are one table's.
    pub fn bin_at(&self, place: &[(usize, usize)]) -> Option<usize> {
        let table = if self.tables.len() == 1 { 0 } else { place.first()?.0 };
        let first_bin = self.tables.get(table)?.first_bin;
        let own = |axis| Some(place.iter().find(|(other, _)| *other == axis)?.1);
        let bin =
            self.axes(table).try_fold(0, |bin, axis| Some(bin * self.sizes[axis] + own(axis)?));
        Some(first_bin + bin.filter(|_| self.axes(table).count() == place.len())?)
    }

    /// The `(axis, bin)`s of a bin, in the order of the axes.
    pub fn place(&self, bin: usize) -> Vec<(usize, usize)> {
        let table = self.table_of(bin);
        let mut rest = bin - self.tables[table].first_bin;
        let mut place = Vec::new();
        for axis in self.axes(table).rev() {
            place.push((axis, rest % self.sizes[axis]));
            rest /= self.sizes[axis];
        }
        place.sort_unstable();
        place
    }

    fn table_of(&self, bin: usize) -> usize {
        self.tables.partition_point(|table| table.first_bin <= bin) - 1
    }

    pub(super) fn strata(&self) -> impl Iterator<Item = Stratum> {
        self.tables.iter().flat_map(|table| {
            (0..table.strata).map(|at| {
                let first = table.first_bin + at * table.stratum_bins;
                Stratum {
                    features: table.features.clone(),
                    bins: first..first + table.stratum_bins,
                }
            })
        })
    }

    /// For each axis, which of its bins count before any row is seen.
    pub(super) fn fixed_bins(&self) -> Vec<Vec<bool>> {
        let axes = self.sizes.iter().zip(&self.fixed);
        axes.map(|(&size, &fixed)| (0..size).map(|bin| bin < fixed).collect()).collect()
    }

    pub(super) fn first_table_bins(&self) -> usize {
        self.tables[0].stratum_bins * self.tables[0].strata
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stratum {
    pub features: Range<usize>,
    pub bins: Range<usize>,
}
