//! Which buckets of one table a query probes.
//!
//! A bucket's *code* is the wrapping sum of its slab numbers times the hashes' weights, so a step
//! to the next slab adds one weight.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::scheme::MAX_HASHES;

/// An earlier probe, and one more wall to cross.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Crossing {
    from: u32,
    /// Walls count from the query's nearest. The farthest is the other side of the same slab.
    wall: u32,
}

/// The probes after the first, by the expected sum of squared distances to the walls crossed.
pub(super) fn crossings(hashes: usize, probes: usize) -> Arc<[Crossing]> {
    let walls = 2 * hashes as u32;
    // The moments of the ordered distances to the nearer walls, which are uniform up to a half.
    let score = |wall: u32| {
        let (rank, count) = (f64::from(wall.min(walls - 1 - wall) + 1), hashes as f64 + 1.0);
        let square = rank * (rank + 1.0) / (4.0 * count * (count + 1.0));
        if wall < walls / 2 { square } else { 1.0 - rank / count + square }
    };
    // Each probe's score, and its walls as bits.
    let (mut listed, mut crossings) = (vec![(0.0, 0u64)], Vec::new());
    let entry = |listed: &[(f64, u64)], from: u32, wall: u32| {
        let score = (wall < walls).then(|| listed[from as usize].0 + score(wall))?;
        Some(Reverse((score.to_bits(), Crossing { from, wall })))
    };
    let mut heap = BinaryHeap::from_iter(entry(&listed, 0, 0));
    while listed.len() < probes
        && let Some(Reverse((score, crossing))) = heap.pop()
    {
        let Crossing { from, wall } = crossing;
        heap.extend(entry(&listed, from, wall + 1));
        let crossed = listed[from as usize].1;
        if crossed >> (walls - 1 - wall) & 1 == 0 {
            listed.push((f64::from_bits(score), crossed | 1 << wall));
            crossings.push(crossing);
            heap.extend(entry(&listed, crossings.len() as u32, wall + 1));
        }
    }
    crossings.into()
}

enum Pattern {
    Crossings(Arc<[Crossing]>),
    /// An offset moves the code by its jump, and a slab further where a place reaches its threshold.
    Offsets {
        jumps: Vec<u128>,
        thresholds: Vec<f32>,
    },
}

pub(super) struct Prober {
    weights: Vec<u128>,
    pattern: Pattern,
}

impl Prober {
    pub fn crossing(weights: Vec<u128>, crossings: Arc<[Crossing]>) -> Self {
        Self { weights, pattern: Pattern::Crossings(crossings) }
    }

    /// `offsets` has a number of slabs for each hash, one offset after another.
    pub fn offsetting(weights: Vec<u128>, offsets: &[f32]) -> Self {
        let jump = |offset: &[f32]| code(&weights, offset.iter().map(|x| x.floor() as i32));
        let jumps = offsets.chunks_exact(weights.len()).map(jump).collect();
        let thresholds = offsets.iter().map(|x| 1.0 - (x - x.floor())).collect();
        Self { weights, pattern: Pattern::Offsets { jumps, thresholds } }
    }

    #[inline]
    pub fn code(&self, slabs: &[i32]) -> u128 {
        code(&self.weights, slabs.iter().copied())
    }

    /// Lists `home` and then the other probes; offsets may repeat one. `places` are the query's
    /// within its slabs, from 0 to 1.
    #[inline]
    pub fn probe(&self, home: u128, places: &[f32], codes: &mut Vec<u128>) {
        codes.clear();
        codes.push(home);
        match &self.pattern {
            Pattern::Crossings(crossings) if crossings.is_empty() => {}
            Pattern::Crossings(crossings) => {
                let steps = self.steps(places);
                for &Crossing { from, wall } in crossings.iter() {
                    codes.push(codes[from as usize].wrapping_add(steps[wall as usize]));
                }
            }
            Pattern::Offsets { jumps, thresholds } => {
                for (jump, thresholds) in jumps.iter().zip(thresholds.chunks_exact(places.len())) {
                    let further = places.iter().zip(thresholds).map(|(place, at)| place >= at);
                    let further = code(&self.weights, further.map(i32::from));
                    codes.push(home.wrapping_add(*jump).wrapping_add(further));
                }
            }
        }
    }

    /// What crossing each wall adds.
    #[inline]
    fn steps(&self, places: &[f32]) -> [u128; 2 * MAX_HASHES] {
        // The hash's number takes the lowest bits, so no two gaps are equal.
        let mut gaps = [i32::MAX; MAX_HASHES];
        for (hash, (gap, place)) in gaps.iter_mut().zip(places).enumerate() {
            *gap =
                (place.min(1.0 - place).to_bits() as usize / MAX_HASHES * MAX_HASHES + hash) as i32;
        }
        let mut steps = [0; 2 * MAX_HASHES];
        for ((gap, &place), weight) in gaps.iter().zip(places).zip(&self.weights) {
            let wall = gaps.iter().map(|other| u32::from(other < gap)).sum::<u32>() as usize;
            steps[wall] = if place < 0.5 { weight.wrapping_neg() } else { *weight };
            steps[2 * places.len() - 1 - wall] = steps[wall].wrapping_neg();
        }
        steps
    }
}

#[inline]
fn code(weights: &[u128], slabs: impl Iterator<Item = i32>) -> u128 {
    let terms = weights.iter().zip(slabs).map(|(weight, slab)| weight.wrapping_mul(slab as u128));
    terms.fold(0, u128::wrapping_add)
}
