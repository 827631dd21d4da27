//! The cells' centres: how they are trained, and which are nearest to a row.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::index::codes::{Codes, Frame, Lanes};
use crate::index::{Base, Index, Kernel};
use crate::metric::Metric;
use crate::points::{Points, Stored};
use crate::random::hash_row;
use crate::simd::InstructionSet;

const ROWS_PER_TASK: usize = 256;
/// A row that has so many centres within so many times its code's error is in a crowd that codes
/// cannot tell apart. It is measured instead, which cuts the crowd into cells of the usual size.
const CROWD: (usize, f32) = (4, 4.0);
/// Moves are summed as whole numbers, so that their order changes nothing: these many to a frame's
/// unit, and at most so many for one row.
const STEPS: f64 = (1u64 << 34) as f64;
const MOST_STEPS: f64 = (1u64 << 42) as f64;

/// Distinct, and at least one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Centers {
    #[serde(with = "crate::points::packed")]
    values: Vec<f64>,
    dims: usize,
}

/// For each centre, how many rows are nearest to it, and the sum of their offsets from it.
#[derive(Default, Serialize, Deserialize)]
pub struct Moves {
    counts: Vec<u32>,
    #[serde(with = "crate::points::packed")]
    sums: Vec<i64>,
}

impl Moves {
    pub fn add(&mut self, other: Self) {
        if self.counts.is_empty() {
            *self = other;
            return;
        }
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
    }
}

impl Centers {
    /// Drops repeats among the rows, of which there is at least one.
    pub fn new<'a>(rows: impl Iterator<Item = &'a [f64]>) -> Self {
        let (mut seen, mut centers) =
            (hashbrown::HashSet::new(), Self { values: Vec::new(), dims: 1 });
        for row in rows.filter(|row| seen.insert(hash_row(row))) {
            centers.values.extend_from_slice(row);
            centers.dims = row.len();
        }
        centers
    }

    pub fn points(&self) -> Points<'_> {
        Points::new(&self.values, self.dims)
    }

    /// Each at the mean of its rows. Those that have none go.
    pub fn moved(&self, moves: &Moves) -> Self {
        let per_unit = Frame::around(Stored::Wide(self.points())).scale * STEPS;
        let sums = moves.sums.chunks(self.dims).zip(&moves.counts);
        let means = self.points().rows().zip(sums).filter(|(_, (_, count))| **count > 0).flat_map(
            |(center, (sums, &count))| {
                center
                    .iter()
                    .zip(sums)
                    .map(move |(x, &sum)| x + sum as f64 / per_unit / f64::from(count))
            },
        );
        let means: Vec<_> = means.collect();
        Self::new(if means.is_empty() { &self.values } else { &means }.chunks(self.dims))
    }
}

/// Labels rows on all the threads of a pool, for one caller at a time.
pub struct Labeller<'a> {
    centers: Points<'a>,
    frame: Frame,
    codes: Codes,
    /// With the centres in its order, and their numbers.
    index: OnceLock<(Index, Vec<f64>, Vec<u32>)>,
}

impl<'a> Labeller<'a> {
    pub fn new(centers: &'a Centers) -> Self {
        let (centers, frame) = (centers.points(), Frame::around(Stored::Wide(centers.points())));
        Self { codes: frame.code_all(centers), centers, frame, index: OnceLock::new() }
    }

    /// Each row's `count` nearest centres, in order. There are that many. Fewer are the first of these.
    pub fn labels(&self, rows: Stored, count: usize) -> Vec<u16> {
        let (instructions, centers) = (InstructionSet::best(), Vec::from_iter(self.codes.all()));
        let (ranked, all) =
            (count.max(CROWD.0).min(centers.len()), Vec::from_iter(0..rows.len() as u32));
        let mut labels = vec![0; rows.len() * count];
        let tasks = all.par_chunks(ROWS_PER_TASK).zip(labels.par_chunks_mut(ROWS_PER_TASK * count));
        let crowded = tasks.flat_map_iter(|(members, labels)| {
            let (mut crowded, mut outputs) =
                (Vec::new(), members.iter().zip(labels.chunks_mut(count)));
            for lanes in Lanes::of(&self.frame.code(rows, members)) {
                let nearest = lanes.nearest(instructions, &self.codes, &centers, ranked);
                for ((nearest, error), (&row, labels)) in
                    nearest.chunks(ranked).zip(lanes.errors).zip(outputs.by_ref())
                {
                    labels.iter_mut().zip(nearest).for_each(|(label, center)| *label = center.0);
                    let is_crowded = nearest
                        .get(CROWD.0 - 1)
                        .is_some_and(|center| center.1.sqrt() < CROWD.1 * error);
                    crowded.extend(is_crowded.then_some(row));
                }
            }
            crowded
        });
        let mut crowded: Vec<_> = crowded.collect();
        // Rows of one crowd are searched together.
        crowded.sort_by_key(|&row| labels[row as usize * count]);
        for (&row, own) in crowded.iter().zip(self.measured(rows, &crowded, count).chunks(count)) {
            labels[row as usize * count..][..count].copy_from_slice(own);
        }
        labels
    }

    fn measured(&self, rows: Stored, members: &[u32], count: usize) -> Vec<u16> {
        if members.is_empty() {
            return Vec::new();
        }
        let (metric, dims) = (Metric::Euclidean, self.centers.dims());
        let (index, values, numbers) = self.index.get_or_init(|| {
            let arranged = Kernel::Blocks.arrange(Stored::Wide(self.centers), &|a, b| a.cmp(&b));
            let values = self.centers.take(&arranged.order);
            (
                Index::open(Stored::Wide(Points::new(&values, dims)), metric, &arranged.block_ends),
                values,
                arranged.order,
            )
        });
        let ids = &|a: usize, b: usize| numbers[a].cmp(&numbers[b]);
        let base = Base {
            rows: Stored::Wide(Points::new(values, dims)),
            ids,
            metric,
            instructions: InstructionSet::best(),
        };
        let nearest = |members: &[u32]| {
            let values = rows.take(members.iter().copied());
            let found = index.nearest_within(
                base,
                Points::new(&values, dims),
                |_| None,
                (count, f64::INFINITY),
            );
            found.rows.into_iter().map(|row| numbers[row as usize] as u16)
        };
        members.par_chunks(ROWS_PER_TASK).flat_map_iter(nearest).collect()
    }

    /// Adds each row to its nearest centre's move.
    pub fn add_moves(&self, rows: Stored, moves: &mut Moves) {
        let (dims, per_unit) = (self.centers.dims(), self.frame.scale * STEPS);
        moves.counts.resize(self.centers.len(), 0);
        moves.sums.resize(self.centers.values().len(), 0);
        let mut labels = self.labels(rows, 1).into_iter().map(usize::from);
        rows.for_each(
            0..rows.len() as u32,
            #[inline(always)]
            |row| {
                let label = labels.next().unwrap_or_default();
                moves.counts[label] += 1;
                for ((sum, x), center) in moves.sums[label * dims..][..dims]
                    .iter_mut()
                    .zip(row)
                    .zip(self.centers.row(label))
                {
                    // Adding this leaves the nearest whole number in the lowest bits.
                    const ROUNDER: f64 = (3u64 << 51) as f64;
                    let steps = ((x - center) * per_unit).clamp(-MOST_STEPS, MOST_STEPS) + ROUNDER;
                    *sum = sum.wrapping_add(steps.to_bits().wrapping_sub(ROUNDER.to_bits()) as i64);
                }
            },
        );
    }
}
