//! Each cluster's weighted sum of sparse rows, as a sparse row.

use super::axes::set_bits;
use crate::points::{SparseMatrix, SparseRows};

/// For rows that are in few clusters each. `members` lists each cluster's rows and their weights.
pub(crate) fn weighted_totals(rows: SparseRows, members: &[Vec<(u32, f64)>]) -> SparseMatrix {
    let mut totals = SparseMatrix::with_capacity(rows.dims(), rows.axes().len());
    let (mut sums, mut used) = (vec![0.0; rows.dims()], vec![0u64; rows.dims().div_ceil(64)]);
    for members in members {
        for &(row, weight) in members {
            for (axis, x) in rows.row(row as usize).entries() {
                sums[axis as usize] += weight * x;
                used[axis as usize / 64] |= 1 << (axis % 64);
            }
        }
        for (number, word) in used.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
            for axis in set_bits(number, std::mem::take(word)) {
                totals.push(axis, std::mem::take(&mut sums[axis as usize]));
            }
        }
        totals.end_row();
    }
    totals
}
