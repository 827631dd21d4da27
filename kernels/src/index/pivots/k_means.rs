//! A few steps of k-means, which give cells of rows that lie together.

use rayon::prelude::*;

use super::nearest::{Pivots, rows_by_pivot};
use crate::index::codes::{Codes, Frame, LEAST_DIMS, Lanes};
use crate::metric::squared_distance;
use crate::points::{Points, Stored};
use crate::simd::InstructionSet;

const LLOYD_STEPS: usize = 3;
const SAMPLE_ROWS_PER_CENTER: usize = 8;
const ROWS_PER_TASK: usize = 256;

pub(crate) fn cells_of(pivots: &Pivots, rows: Points) -> Vec<Vec<u32>> {
    rows_by_pivot(&pivots.nearest(rows, InstructionSet::best()), pivots.points().len())
}

/// At most `count` centres, started from the first rows.
pub(crate) fn k_means(rows: Points, count: usize) -> Pivots {
    refine(rows, rows.slice(0..count.min(rows.len())))
}

/// For each of some `members`, in random order, a number below `count` that near rows tend to share.
pub(crate) fn rough_clusters(rows: Stored, members: &[u32], count: usize) -> Vec<u32> {
    let (dims, instructions) = (rows.dims(), InstructionSet::best());
    let sample = rows.take(members.iter().copied().take(count * SAMPLE_ROWS_PER_CENTER));
    let (sample, tasks) = (Points::new(&sample, dims), members.par_chunks(ROWS_PER_TASK));
    if dims < LEAST_DIMS {
        let centers = k_means(sample, count);
        let nearest = |members: &[u32]| {
            centers.nearest(Points::new(&rows.take(members.iter().copied()), dims), instructions)
        };
        return tasks.flat_map_iter(nearest).collect();
    }
    let frame = Frame::around(Stored::Wide(sample));
    let nearest = |lanes: &Lanes, centers: &Codes| {
        let nearest = lanes.nearest(instructions, centers, &Vec::from_iter(centers.all()), 1);
        nearest.into_iter().map(|(center, _)| u32::from(center))
    };
    let tiles = Vec::from_iter(Lanes::of(&frame.code_all(sample)));
    let mut centers = frame.code_all(sample.slice(0..count));
    for _ in 0..LLOYD_STEPS {
        let labels = Vec::from_iter(tiles.iter().flat_map(|lanes| nearest(lanes, &centers)));
        centers = frame.code_all(Points::new(&means(sample, rows_by_pivot(&labels, count)), dims));
    }
    let label = |members| {
        Vec::from_iter(
            Lanes::of(&frame.code(rows, members)).flat_map(|lanes| nearest(&lanes, &centers)),
        )
    };
    tasks.flat_map_iter(label).collect()
}

/// Of the cells that have rows.
fn means(rows: Points, cells: Vec<Vec<u32>>) -> Vec<f64> {
    let filled = cells.into_iter().filter(|cell| !cell.is_empty());
    filled.flat_map(|cell| Stored::Wide(rows).mean(cell.into_iter())).collect()
}

/// Starts from a typical pair, not the farthest, which would split off an outlier.
pub(crate) fn two_means(rows: Points) -> Pivots {
    let first = rows.row(0);
    let other = rows.rows().find(|row| squared_distance(first, row) > 0.0).unwrap_or(first);
    refine(rows, Points::new(&[first, other].concat(), rows.dims()))
}

fn refine(rows: Points, start: Points) -> Pivots {
    (0..LLOYD_STEPS).fold(Pivots::distinct(start), |pivots, _| {
        Pivots::distinct(Points::new(&means(rows, cells_of(&pivots, rows)), rows.dims()))
    })
}
