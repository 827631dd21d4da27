//! Puts rows in tree order by sorting each node, roughly, along its widest axis.
//!
//! Any order makes a correct tree, since its boxes are measured afterwards. So a counting sort will
//! do, and one sort serves as many levels as would have split on that axis.

use std::ops::Range;

use rayon::prelude::*;

use super::boxes::LEAF;
use crate::index::search::IdOrder;
use crate::metric::sphere;
use crate::points::{EMPTY_SIDE, Points, join_sides};
use crate::simd::{GROUP, InstructionSet, dispatch};

/// Rows looked at to choose an axis.
const AXIS_SAMPLE: usize = 32;
/// Smaller nodes are not worth handing to another thread.
const PARALLEL_ROWS: usize = 1 << 17;
/// Up to this many rows, comparing all pairs is the fastest sort.
const FEW_ROWS: usize = 64;
/// In the plane, a larger node is cut into thin strips, which later cuts make square again.
const MANY_ROWS: usize = 4096;
const MAX_BINS: usize = 256;
/// A node that is so many times wider on one axis than on any other would be cut twice there.
const LONG: f64 = 1.4;
/// A bin across a cut may stay unsorted if it holds less than one in so many of a slab's rows.
const BLUR: usize = 16;

/// The rows of `points` in the order that a [`KdTree`](super::KdTree) needs.
///
/// A *pile*, a node whose rows are all equal, is sorted by id, so that a search reads only its
/// first rows.
pub fn kd_order(points: Points, ids: IdOrder) -> Vec<u32> {
    let rows = u32::try_from(points.len()).expect("a tree's rows are numbered in 32 bits");
    let mut order: Vec<_> = (0..rows).collect();
    let scratch = &mut vec![(0, 0); order.len()];
    match points.dims() {
        2 => Sorter::<2> { points, ids }.split(&mut order, scratch),
        3 => Sorter::<3> { points, ids }.split(&mut order, scratch),
        sphere::WIDTH => Sorter::<{ sphere::WIDTH }> { points, ids }.split(&mut order, scratch),
        _ => Sorter::<0> { points, ids }.split(&mut order, scratch),
    }
    order
}

/// A sort key, and a row.
type Entry = (u32, u32);

/// The axis on which some rows spread most.
struct Widest {
    axis: usize,
    low: f64,
    width: f64,
    next_width: f64,
}

/// `DIMS` is the number of axes, or 0 when only known at run time.
struct Sorter<'a, const DIMS: usize> {
    points: Points<'a>,
    ids: IdOrder<'a>,
}

impl<const DIMS: usize> Sorter<'_, DIMS> {
    #[inline(always)]
    fn row(&self, row: u32) -> &[f64] {
        let dims = if DIMS == 0 { self.points.dims() } else { DIMS };
        &self.points.values()[row as usize * dims..][..dims]
    }

    fn split(&self, node: &mut [u32], scratch: &mut [Entry]) {
        if node.len() <= GROUP {
            return;
        }
        let stride = (node.len() / AXIS_SAMPLE).max(1);
        let Some(widest) = self.widest(node, stride).or_else(|| self.widest(node, 1)) else {
            return self.sort_pile(node);
        };
        // With few axes, an early second cut leaves the leaves' shapes much as they would be.
        let is_long = widest.width > LONG * widest.next_width;
        let slabs: usize = match DIMS {
            2 if node.len() > MANY_ROWS => 16,
            0 if !is_long => 2,
            _ => 4,
        };
        let slab_rows = (node.len().next_power_of_two() / slabs).max(GROUP);
        match node.len() {
            ..=LEAF => dispatch!(InstructionSet::best(), _simd => self.rank::<LEAF>(node, &widest)),
            17..=32 => dispatch!(InstructionSet::best(), _simd => self.rank::<32>(node, &widest)),
            33..=FEW_ROWS => {
                dispatch!(InstructionSet::best(), _simd => self.rank::<FEW_ROWS>(node, &widest))
            }
            _ => self.cut_into_slabs(node, scratch, &widest, slab_rows),
        }
        // No later call sees a node of several slabs.
        for rows in (1..slabs.ilog2()).map(|level| slab_rows << level) {
            for between in node.chunks_mut(rows).filter(|between| between.len() > LEAF) {
                if between.iter().all(|&row| self.row(row) == self.row(between[0])) {
                    self.sort_pile(between);
                }
            }
        }
        let split = |(slab, scratch)| self.split(slab, scratch);
        if node.len() > PARALLEL_ROWS {
            node.par_chunks_mut(slab_rows).zip(scratch.par_chunks_mut(slab_rows)).for_each(split);
        } else if slab_rows > GROUP {
            node.chunks_mut(slab_rows).zip(scratch.chunks_mut(slab_rows)).for_each(split);
        }
    }

    fn sort_pile(&self, node: &mut [u32]) {
        if node.len() > LEAF {
            node.sort_unstable_by(|&a, &b| (self.ids)(a as usize, b as usize));
        }
    }

    /// Of every `stride`-th row, or none if they are all equal.
    fn widest(&self, node: &[u32], stride: usize) -> Option<Widest> {
        let (mut fixed, mut any) = ([EMPTY_SIDE; DIMS], Vec::new());
        let sides = if DIMS == 0 {
            any.resize(self.points.dims(), EMPTY_SIDE);
            &mut any[..]
        } else {
            &mut fixed[..]
        };
        for &row in node.iter().step_by(stride) {
            for (side, &x) in sides.iter_mut().zip(self.row(row)) {
                *side = join_sides(*side, [x, x]);
            }
        }
        let (mut widest, mut width, mut next_width) = (0, 0.0, 0.0);
        for (axis, [low, high]) in sides.iter().enumerate() {
            let is_wider = high - low > width;
            widest = std::hint::select_unpredictable(is_wider, axis, widest);
            next_width = (high - low).min(width).max(next_width);
            width = width.max(high - low);
        }
        (width > 0.0).then(|| Widest { axis: widest, low: sides[widest][0], width, next_width })
    }

    /// Sorts at most `N` rows without a branch.
    #[inline(always)]
    fn rank<const N: usize>(&self, node: &mut [u32], widest: &Widest) {
        let (mut keys, mut rows, scale) = ([i32::MAX; N], [0; N], 1.0 / widest.width);
        for (at, (&row, key)) in node.iter().zip(&mut keys).enumerate() {
            // Positive floats sort as their bits do, and the position makes each key distinct.
            let place = ((self.row(row)[widest.axis] - widest.low) * scale + 2.0) as f32;
            *key = (place.max(0.0).to_bits() as usize / N * N + at) as i32;
            rows[at] = row;
        }
        let mut ranks = [0u32; N];
        for other in keys {
            for (rank, key) in ranks.iter_mut().zip(keys) {
                *rank += u32::from(other < key);
            }
        }
        for (rank, row) in ranks.into_iter().zip(rows).take(node.len()) {
            node[rank as usize] = row;
        }
    }

    fn cut_into_slabs(
        &self,
        node: &mut [u32],
        scratch: &mut [Entry],
        widest: &Widest,
        slab_rows: usize,
    ) {
        let bins = (node.len() / 2).min(MAX_BINS);
        let (scale, last) = (bins as f64 / widest.width, (bins - 1) as f64);
        let mut ends = [0u32; MAX_BINS];
        // Counted apart, so that many rows are fetched at once.
        for (entry, &row) in scratch.iter_mut().zip(&*node) {
            *entry =
                (whole_part((self.row(row)[widest.axis] - widest.low) * scale, last).into(), row);
        }
        scratch.iter().for_each(|&(bin, _)| ends[bin as usize % MAX_BINS] += 1);
        ends[..bins].iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        for &(bin, row) in &*scratch {
            let end = &mut ends[bin as usize % MAX_BINS];
            node[*end as usize] = row;
            *end += 1;
        }
        for cut in (slab_rows..node.len()).step_by(slab_rows) {
            let bin = ends[..bins].partition_point(|&end| end as usize <= cut);
            let start = bin.checked_sub(1).map_or(0, |before| ends[before] as usize);
            let across = start.max(cut - slab_rows)..ends[bin] as usize;
            if across.start < cut && across.len() > slab_rows / BLUR + 2 {
                self.select(node, scratch, widest.axis, across, cut);
            }
        }
    }

    /// Leaves none of `range` before `cut` that is greater than one after it.
    fn select(
        &self,
        node: &mut [u32],
        scratch: &mut [Entry],
        axis: usize,
        range: Range<usize>,
        cut: usize,
    ) {
        // A key has 20 bits of mantissa, so it measures from a value nearby.
        let (origin, entries) = (self.row(node[cut])[axis], &mut scratch[range.clone()]);
        for (entry, &row) in entries.iter_mut().zip(&node[range.clone()]) {
            *entry = ((ordered_bits(self.row(row)[axis] - origin) >> 32) as u32, row);
        }
        entries.select_nth_unstable_by_key(cut - range.start, |&(key, _)| key);
        node[range].iter_mut().zip(entries).for_each(|(row, entry)| *row = entry.1);
    }
}

/// Rounds into `0..=most` by an addition, which is faster than a saturating cast. NaN gives 0.
#[inline(always)]
fn whole_part(x: f64, most: f64) -> u8 {
    const ZERO: f64 = (1u64 << 52) as f64;
    let x = if x > 0.0 { x } else { 0.0 };
    ((if x < most { x } else { most }) + ZERO).to_bits() as u8
}

/// Bits that sort as the number does.
fn ordered_bits(x: f64) -> u64 {
    let bits = x.to_bits();
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}
