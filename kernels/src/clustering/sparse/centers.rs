//! Sparse centres, turned so that each axis of a row finds the centres that use it.

use super::axes::Axes;
use crate::clustering::arithmetic::math::square_from;
use crate::clustering::arithmetic::tile::{Group, value};
use crate::points::{SparseMatrix, SparseRow, SparseRows};
use crate::simd::{GROUP, InstructionSet, Simd, dispatch, prefetch};

/// An axis that one centre in this many uses is faster as a column with a value for each.
const COLUMN_SHARE: usize = 4;
/// How many of a row's entries ahead their centres are asked for.
const AHEAD: usize = 8;

#[derive(Debug)]
pub(crate) struct SparseCenters {
    centers: SparseMatrix,
    squared_lengths: Vec<f64>,
    axes: Axes,
    /// For each of `axes`, a position in `columns` and 0, or one in `lists` and the list's length.
    places: Vec<(u32, u32)>,
    columns: Vec<Group>,
    lists: Vec<(u32, f64)>,
    instructions: InstructionSet,
}

/// Holds one row's squares.
#[derive(Default)]
pub(crate) struct Squares {
    products: Vec<Group>,
    places: Vec<((u32, u32), f64)>,
    squares: Vec<f64>,
}

impl SparseCenters {
    pub fn new(centers: SparseRows, instructions: InstructionSet) -> Self {
        let (axes, groups) =
            (Axes::new(centers.axes(), centers.dims()), centers.len().div_ceil(GROUP));
        let mut users = vec![0; axes.len()];
        dispatch!(instructions, _simd => for &axis in centers.axes() {
            users[axes.rank(axis)] += 1;
        });
        let (mut columns, mut lists) = (0, 0);
        let place = |&users: &u32| {
            let is_column = users as usize * COLUMN_SHARE >= groups * GROUP;
            let (next, room) =
                if is_column { (&mut columns, groups as u32) } else { (&mut lists, users) };
            (std::mem::replace(next, *next + room), if is_column { 0 } else { users })
        };
        let places: Vec<_> = users.iter().map(place).collect();
        let mut columns = vec![Group::default(); columns as usize];
        let mut lists = vec![(0, 0.0); lists as usize];
        dispatch!(instructions, _simd => for (center, row) in centers.rows().enumerate() {
            for (axis, x) in row.entries() {
                let rank = axes.rank(axis);
                match places[rank] {
                    (start, 0) => columns[start as usize + center / GROUP].0[center % GROUP] = x,
                    (start, _) => {
                        users[rank] -= 1;
                        lists[(start + users[rank]) as usize] = (center as u32, x);
                    }
                }
            }
        });
        let squared_lengths = centers.rows().map(SparseRow::squared_length).collect();
        let centers = SparseMatrix::of(centers.rows(), centers.dims());
        Self { centers, squared_lengths, axes, places, columns, lists, instructions }
    }

    pub fn len(&self) -> usize {
        self.squared_lengths.len()
    }

    /// The row's squared distance to each centre.
    pub fn squares<'a>(&self, row: SparseRow, scratch: &'a mut Squares) -> &'a [f64] {
        let Squares { products, places, squares } = scratch;
        products.clear();
        products.resize(self.len().div_ceil(GROUP), Group::default());
        dispatch!(self.instructions, simd => self.add_products(simd, row, places, products));
        let own = row.squared_length();
        squares.clear();
        squares.extend(
            (0..self.len())
                .map(|center| self.square_from(row, own, center, value(products, center))),
        );
        squares
    }

    #[inline(always)]
    fn add_products<S: Simd>(
        &self,
        simd: S,
        row: SparseRow,
        places: &mut Vec<((u32, u32), f64)>,
        products: &mut [Group],
    ) {
        // Apart, so that the lookups overlap in memory.
        places.clear();
        for (axis, x) in row.entries() {
            if self.axes.contains(axis) {
                places.push((self.places[self.axes.rank(axis)], x));
            }
        }
        for (entry, &((start, users), x)) in places.iter().enumerate() {
            match places
                .get(entry + AHEAD)
                .map(|&((start, users), _)| (start as usize, users as usize))
            {
                Some((start, 0)) => prefetch(&self.columns[start..][..products.len()]),
                Some((start, users)) => prefetch(&self.lists[start..][..users]),
                None => {}
            }
            if users == 0 {
                for (sum, column) in products.iter_mut().zip(&self.columns[start as usize..]) {
                    *sum = Group::of::<S>(sum.load(simd) + column.load(simd) * x);
                }
                continue;
            }
            for &(center, y) in &self.lists[start as usize..][..users as usize] {
                products[center as usize / GROUP].0[center as usize % GROUP] += y * x;
            }
        }
    }

    /// One of the row's [`squares`](Self::squares), with the same bits.
    pub fn square(&self, row: SparseRow, center: usize) -> f64 {
        let mut product = 0.0;
        row.beside(self.centers.view().row(center), |_, x, y| product += y * x);
        self.square_from(row, row.squared_length(), center, product)
    }

    #[inline(always)]
    fn square_from(&self, row: SparseRow, own: f64, center: usize, product: f64) -> f64 {
        square_from(own + self.squared_lengths[center], product)
            .unwrap_or_else(|| row.squared_distance(self.centers.view().row(center)))
    }
}
