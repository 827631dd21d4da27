//! Finds each row's nearest pivot.

use rayon::prelude::*;

use crate::index::kd_tree::{Boxes, KdTreeView, kd_order};
use crate::index::search::{Neighbors, Queries, Wanted};
use crate::metric::Metric;
use crate::points::{Points, load_group};
use crate::simd::{GROUP, InstructionSet, Simd, Vector, dispatch};

/// Up to this many pivots, trying each beats a tree, whose lanes would scatter.
const MAX_SCANNED_PIVOTS: usize = 1024;
const ROWS_PER_TASK: usize = 4096;
/// Fewer products than this are not worth handing to another thread.
const PARALLEL_PRODUCTS: usize = 1 << 26;
/// Groups that try each pivot together, to hide the latency of the comparison.
const GROUPS: usize = 4;

/// Distinct pivots, numbered in tree order.
#[derive(Debug)]
pub struct Pivots {
    values: Vec<f64>,
    dims: usize,
    boxes: Boxes,
}

impl Pivots {
    /// Drops repeats among `candidates`, and orders the rest.
    pub fn distinct(candidates: Points) -> Self {
        let mut rows: Vec<&[f64]> = candidates.rows().collect();
        rows.sort_by(|a, b| a.partial_cmp(b).expect("coordinates are finite"));
        rows.dedup();
        let values = rows.concat();
        let points = Points::new(&values, candidates.dims());
        Self::restore(points.take(&kd_order(points, &|a, b| a.cmp(&b))), candidates.dims())
    }

    /// From the values of another `Pivots`' [`points`](Self::points).
    pub fn restore(values: Vec<f64>, dims: usize) -> Self {
        let boxes = Boxes::new(Points::new(&values, dims));
        Self { values, dims, boxes }
    }

    pub fn points(&self) -> Points<'_> {
        Points::new(&self.values, self.dims)
    }

    /// The number of each row's nearest pivot; the lower on a tie. Rows may be wider than
    /// the pivots.
    pub fn nearest(&self, rows: Points, instructions: InstructionSet) -> Vec<u32> {
        let pivots = self.points();
        let mut nearest = vec![0; rows.len()];
        if pivots.len() <= 1 {
            return nearest;
        }
        let products = ROWS_PER_TASK * pivots.values().len();
        let tasks = rows
            .values()
            .par_chunks(ROWS_PER_TASK * rows.dims())
            .with_min_len(PARALLEL_PRODUCTS / products);
        tasks.zip(nearest.par_chunks_mut(ROWS_PER_TASK)).for_each(|(values, nearest)| {
            let rows = Points::new(values, rows.dims());
            match self.dims {
                _ if pivots.len() > MAX_SCANNED_PIVOTS => self.search(rows, instructions, nearest),
                2 => dispatch!(instructions, simd => scan::<_, 2>(simd, pivots, rows, nearest)),
                3 => dispatch!(instructions, simd => scan::<_, 3>(simd, pivots, rows, nearest)),
                _ => dispatch!(instructions, simd => scan::<_, 0>(simd, pivots, rows, nearest)),
            }
        });
        nearest
    }

    fn search(&self, rows: Points, instructions: InstructionSet, nearest: &mut [u32]) {
        let (ids, metric) = (&|a: usize, b: usize| a.cmp(&b), Metric::Euclidean);
        let tree =
            KdTreeView { points: self.points(), boxes: &self.boxes, ids, metric, instructions };
        let order = kd_order(rows, ids);
        let values = Points::new(&rows.take(&order), rows.dims()).leading(self.dims);
        let queries =
            Queries { points: Points::new(&values, self.dims), radii: None, first_own_row: None };
        let mut found = Neighbors::with_capacity(rows.len(), 1);
        tree.search(queries, Wanted::nearest(1), &mut found).expect("pairs have no limit");
        for (row, pivot) in order.into_iter().zip(found.rows) {
            nearest[row as usize] = pivot;
        }
    }
}

/// `DIMS` is the number of axes, or 0 when only known at run time. Sums are not fused, so every
/// instruction set makes the same cells.
#[inline(always)]
fn scan<S: Simd, const DIMS: usize>(simd: S, pivots: Points, rows: Points, nearest: &mut [u32]) {
    let dims = if DIMS == 0 { pivots.dims() } else { DIMS };
    let zero = simd.splat(0.0);
    let mut axes = vec![zero; GROUPS * dims];
    for (block, nearest) in nearest.chunks_mut(GROUPS * GROUP).enumerate() {
        for (group, axes) in axes.chunks_exact_mut(dims).enumerate() {
            load_group(simd, rows, (block * GROUPS + group) * GROUP, axes);
        }
        let axes = &axes[..GROUPS * dims];
        let mut least = [simd.splat(f64::INFINITY); GROUPS];
        let mut best = [zero; GROUPS];
        let mut number = zero;
        for pivot in pivots.values().chunks_exact(dims) {
            for group in 0..GROUPS {
                let axes = &axes[group * dims..][..dims];
                let mut sum = (axes[0] - pivot[0]) * (axes[0] - pivot[0]);
                for (&axis, &x) in axes[1..].iter().zip(&pivot[1..]) {
                    sum = sum + (axis - x) * (axis - x);
                }
                best[group] = sum.if_below(least[group], number, best[group]);
                least[group] = least[group].min(sum);
            }
            number = number + 1.0;
        }
        for (nearest, best) in nearest.chunks_mut(GROUP).zip(best) {
            for (nearest, &number) in nearest.iter_mut().zip(best.lanes()) {
                *nearest = number as u32;
            }
        }
    }
}

/// The rows of each pivot, given each row's nearest.
pub fn rows_by_pivot(nearest: &[u32], pivots: usize) -> Vec<Vec<u32>> {
    let mut counts = vec![0; pivots];
    for &pivot in nearest {
        counts[pivot as usize] += 1;
    }
    let mut rows: Vec<Vec<u32>> = counts.into_iter().map(Vec::with_capacity).collect();
    for (row, &pivot) in nearest.iter().enumerate() {
        rows[pivot as usize].push(row as u32);
    }
    rows
}
