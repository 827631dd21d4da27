//! Puts rows in tree order by splitting each node on its widest axis.

use super::LEAF;
use crate::points::{EMPTY_SIDE, join_sides};
use crate::simd::GROUP;
use crate::{IdOrder, Points, sphere};

/// Rows looked at to choose an axis.
const AXIS_SAMPLE: usize = 16;
/// Smaller nodes are not worth handing to another thread.
const PARALLEL_ROWS: usize = 1 << 17;

/// The rows of `points` in the order that a [`Tree`](super::Tree) needs.
///
/// A *pile*, a node whose rows are all equal, is sorted by id, so that a search reads only its
/// first rows.
pub fn tree_order(points: Points, ids: IdOrder) -> Vec<u32> {
    let rows = u32::try_from(points.len()).expect("a tree's rows are numbered in 32 bits");
    let mut entries: Vec<Entry> = (0..rows).map(Entry::from).collect();
    match points.dims() {
        2 => split::<2>(points, ids, &mut entries),
        3 => split::<3>(points, ids, &mut entries),
        sphere::WIDTH => split::<{ sphere::WIDTH }>(points, ids, &mut entries),
        _ => split::<0>(points, ids, &mut entries),
    }
    entries.into_iter().map(row_of).map(|row| row as u32).collect()
}

/// A sort key above a row number: selecting on plain integers is several times faster than
/// through a comparison that reads the coordinates.
type Entry = u64;

fn row_of(entry: Entry) -> usize {
    entry as u32 as usize
}

/// `DIMS` is the number of axes, or 0 when only known at run time.
fn split<const DIMS: usize>(points: Points, ids: IdOrder, node: &mut [Entry]) {
    if node.len() <= GROUP {
        return;
    }
    let stride = (node.len() / AXIS_SAMPLE).max(1);
    let Some(axis) =
        widest_axis::<DIMS>(points, node, stride).or_else(|| widest_axis::<DIMS>(points, node, 1))
    else {
        if node.len() > LEAF {
            node.sort_unstable_by(|&a, &b| ids(row_of(a), row_of(b)));
        }
        return;
    };

    let dims = if DIMS == 0 { points.dims() } else { DIMS };
    let coordinate = |entry| points.values()[row_of(entry) * dims + axis];
    // The key has 20 bits of mantissa, so it measures from a value inside the node.
    let origin = coordinate(node[node.len() / 2]);
    for entry in node.iter_mut() {
        let key = ordered_bits(coordinate(*entry) - origin);
        *entry = (key >> 32 << 32) | row_of(*entry) as u64;
    }

    let left_rows = node.len().next_power_of_two() / 2;
    node.select_nth_unstable(left_rows);
    let parallel = node.len() > PARALLEL_ROWS;
    let (left, right) = node.split_at_mut(left_rows);
    if parallel {
        rayon::join(|| split::<DIMS>(points, ids, left), || split::<DIMS>(points, ids, right));
    } else {
        split::<DIMS>(points, ids, left);
        split::<DIMS>(points, ids, right);
    }
}

/// The axis on which every `stride`-th row spreads most, or none if they are all equal.
fn widest_axis<const DIMS: usize>(points: Points, node: &[Entry], stride: usize) -> Option<usize> {
    let (mut fixed, mut any) = ([EMPTY_SIDE; DIMS], Vec::new());
    let sides = if DIMS == 0 {
        any.resize(points.dims(), EMPTY_SIDE);
        &mut any[..]
    } else {
        &mut fixed[..]
    };
    let dims = sides.len();
    for &entry in node.iter().step_by(stride) {
        for (side, &x) in sides.iter_mut().zip(&points.values()[row_of(entry) * dims..][..dims]) {
            *side = join_sides(*side, [x, x]);
        }
    }
    let mut widest = (None, 0.0);
    for (axis, [low, high]) in sides.iter().copied().enumerate() {
        if high - low > widest.1 {
            widest = (Some(axis), high - low);
        }
    }
    widest.0
}

/// Bits that sort as the number does.
fn ordered_bits(x: f64) -> u64 {
    let bits = x.to_bits();
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}
