//! Rows laid out axis by axis, one row in each SIMD lane.

use std::ops::Range;

use crate::points::Points;
use crate::simd::{F64s, GROUP, Simd, Vector};

/// Groups that are worked on together, to hide the latency of an addition.
pub(crate) const ABREAST: usize = 4;
/// Of a tile that is [cut](Tile::cut) to fit the cache.
const MOST_GROUPS: usize = 32;

/// One value for each of [`GROUP`] rows.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Group(pub [f64; GROUP]);

impl Group {
    #[inline(always)]
    pub fn of<S: Simd>(vector: F64s<S>) -> Self {
        Self(*vector.lanes())
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> F64s<S> {
        simd.load(self.0)
    }

    #[inline(always)]
    pub fn total(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.0;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

/// The value of one row in a column of groups.
#[inline(always)]
pub(crate) fn value(column: &[Group], row: usize) -> f64 {
    column[row / GROUP].0[row % GROUP]
}

/// The rows of a [cut](Tile::cut) tile in which a column is not 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Support {
    /// A bit for each group that has some.
    pub groups: u32,
    rows: [u64; MOST_GROUPS / GROUP],
}

impl Support {
    #[inline(always)]
    pub fn insert(&mut self, group: usize, lanes: u32) {
        self.groups |= 1 << group;
        self.rows[group / GROUP] |= u64::from(lanes) << (group % GROUP * GROUP);
    }

    #[inline(always)]
    pub fn meets(&self, other: &Self) -> bool {
        self.rows.iter().zip(&other.rows).fold(0, |shared, (a, b)| shared | a & b) != 0
    }
}

/// A few rows, transposed.
#[derive(Debug, Default)]
pub(crate) struct Tile {
    /// One column of `groups` for each axis. Lanes past the last row hold 0.
    pub axes: Vec<Group>,
    pub groups: usize,
    pub len: usize,
}

impl Tile {
    pub fn of(points: Points) -> Self {
        let mut tile = Self::default();
        tile.fill(points);
        tile
    }

    /// Cuts so many `rows` into tiles that fit the fastest cache with `values` for each row.
    pub fn cut(rows: usize, values: usize) -> impl Iterator<Item = Range<usize>> {
        const CACHED_VALUES: usize = 4096;
        const LEAST: usize = ABREAST * GROUP;
        let step = (CACHED_VALUES / values / LEAST).clamp(2, MOST_GROUPS / ABREAST) * LEAST;
        (0..rows).step_by(step).map(move |row| row..rows.min(row + step))
    }

    /// Has lanes for so many `rows`, and no axes.
    pub fn clear(&mut self, rows: usize) {
        (self.len, self.groups) = (rows, rows.div_ceil(ABREAST * GROUP) * ABREAST);
        self.axes.clear();
    }

    pub fn fill(&mut self, points: Points) {
        self.clear(points.len());
        self.axes.resize(points.dims() * self.groups, Group::default());
        for (row, point) in points.rows().enumerate() {
            for (column, &x) in self.axes.chunks_exact_mut(self.groups).zip(point) {
                column[row / GROUP].0[row % GROUP] = x;
            }
        }
    }

    /// 1 in the lanes that hold a row, and 0 in the rest.
    #[inline(always)]
    pub fn presence<S: Simd>(&self, simd: S, group: usize) -> F64s<S> {
        let rows = simd.load([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]) + (group * GROUP) as f64;
        rows.if_below(simd.splat(self.len as f64), simd.splat(1.0), simd.splat(0.0))
    }

    /// Each row's squared distance to `point`, with the bits that a reported distance starts from.
    #[inline(always)]
    pub fn squares<S: Simd>(&self, simd: S, point: &[f64], squares: &mut [Group]) {
        for (at, squares) in squares.as_chunks_mut::<ABREAST>().0.iter_mut().enumerate() {
            let mut sums = [simd.splat(0.0); ABREAST];
            for (axis, &x) in point.iter().enumerate() {
                let groups = &self.axes[axis * self.groups + at * ABREAST..][..ABREAST];
                for (sum, group) in sums.iter_mut().zip(groups) {
                    let gap = group.load(simd) - x;
                    *sum = *sum + gap * gap;
                }
            }
            for (square, sum) in squares.iter_mut().zip(sums) {
                *square = Group::of::<S>(sum);
            }
        }
    }
}

/// The weights of a chunk's rows, one tile after another.
#[derive(Default)]
pub(crate) struct RowWeights<'a> {
    /// Those of the later tiles. None if every row counts for one.
    rest: Option<&'a [f64]>,
    lanes: Vec<Group>,
}

impl<'a> RowWeights<'a> {
    pub fn new(weights: Option<&'a [f64]>) -> Self {
        Self { rest: weights, lanes: Vec::new() }
    }

    pub fn are_equal(&self) -> bool {
        self.rest.is_none()
    }

    pub fn advance_to(&mut self, tile: &Tile) {
        let Some(own) = self.rest.as_mut().and_then(|rest| rest.split_off(..tile.len)) else {
            return;
        };
        self.lanes.clear();
        self.lanes.resize(tile.groups, Group::default());
        (0..).zip(own).for_each(|(row, &weight)| self.lanes[row / GROUP].0[row % GROUP] = weight);
    }

    #[inline(always)]
    pub fn weigh<S: Simd>(&self, simd: S, group: usize, values: F64s<S>) -> F64s<S> {
        match self.lanes.get(group) {
            Some(weights) => values * weights.load(simd),
            None => values,
        }
    }
}

/// Adds to each of `totals` the product of `weights` with the next column of `columns`.
#[inline(always)]
pub(crate) fn add_products<S: Simd>(
    simd: S,
    weights: &[Group],
    columns: &[Group],
    totals: &mut [f64],
) {
    #[inline(always)]
    fn add<S: Simd, const N: usize>(
        simd: S,
        weights: &[Group],
        columns: &[Group],
        totals: &mut [f64; N],
    ) {
        let (mut sums, mut each) = ([simd.splat(0.0); N], [weights; N]);
        for (at, column) in each.iter_mut().enumerate() {
            *column = &columns[at * weights.len()..][..weights.len()];
        }
        for (group, weight) in weights.iter().enumerate() {
            for (sum, column) in sums.iter_mut().zip(each) {
                *sum = *sum + weight.load(simd) * column[group].load(simd);
            }
        }
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total += Group::of::<S>(sum).total();
        }
    }
    let (several, rest) = totals.as_chunks_mut::<ABREAST>();
    for (at, totals) in several.iter_mut().enumerate() {
        add(simd, weights, &columns[at * ABREAST * weights.len()..], totals);
    }
    for (at, total) in (several.len() * ABREAST..).zip(rest) {
        add(simd, weights, &columns[at * weights.len()..], std::array::from_mut(total));
    }
}

#[inline(always)]
pub(crate) fn total<S: Simd>(simd: S, column: &[Group]) -> f64 {
    let mut sum = simd.splat(0.0);
    for group in column {
        sum = sum + group.load(simd);
    }
    Group::of::<S>(sum).total()
}

#[inline(always)]
pub(crate) fn add_row<S: Simd>(simd: S, totals: &mut [f64], row: &[f64], weight: f64) {
    let ((totals, last_totals), (row, rest)) = (totals.as_chunks_mut(), row.as_chunks());
    for (totals, &values) in totals.iter_mut().zip(row) {
        *totals = *(simd.load(*totals) + simd.load(values) * weight).lanes();
    }
    last_totals.iter_mut().zip(rest).for_each(|(total, x)| *total += x * weight);
}
