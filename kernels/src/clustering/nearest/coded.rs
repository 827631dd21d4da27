//! Tries every centre by its code, for wide rows. A row is measured against its last centre, and then
//! only against those that codes cannot show to be farther.

use std::fmt;
use std::sync::Arc;

use super::centers::{DenseCenters, square};
use super::nearby::challenge;
use crate::index::codes::{Codes, Frame, Lanes, MOST_RANKED};
use crate::metric::UNDERFLOW;
use crate::points::{Points, Stored};
use crate::simd::bytes::TILE;
use crate::simd::{dispatch, set_bits};

/// With fewer of either, trying the centres in float32 costs no more than coding a row.
const LEAST_DIMS: usize = 64;
const LEAST_CENTERS: usize = 32;

/// A chunk's rows as codes, once a pass has made them. They change only the speed.
#[derive(Default)]
pub struct RowCodes(Option<(Arc<Frame>, Vec<Lanes>)>);

impl RowCodes {
    /// About what they take for each row.
    pub fn bytes_per_row(dims: usize) -> usize {
        if dims < LEAST_DIMS { 0 } else { dims * 9 / 8 + 32 }
    }
}

pub(super) struct CodedCenters {
    frame: Arc<Frame>,
    codes: Codes,
    numbers: Vec<u32>,
}

impl fmt::Debug for CodedCenters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("CodedCenters").finish_non_exhaustive()
    }
}

impl CodedCenters {
    pub fn suit(centers: Points) -> bool {
        centers.dims() >= LEAST_DIMS && centers.len() >= LEAST_CENTERS
    }

    /// In the frame of the first rows that it is asked about, so that their codes last from pass to pass.
    pub fn new(centers: Points, points: Points, known: &RowCodes) -> Self {
        let around = || Arc::new(Frame::around(Stored::Wide(points)));
        let frame = known.0.as_ref().map_or_else(around, |(frame, _)| frame.clone());
        let codes = frame.code_all(centers);
        Self { numbers: codes.all().collect(), codes, frame }
    }

    /// As [`Nearest::assign`](super::finder::Nearest::assign).
    pub fn assign(
        &self,
        dense: &DenseCenters,
        points: Points,
        known: &mut RowCodes,
        labels: &mut Vec<u32>,
    ) -> Vec<f64> {
        known.0.take_if(|(frame, _)| !Arc::ptr_eq(frame, &self.frame));
        let code = || (self.frame.clone(), Lanes::of(&self.frame.code_all(points)).collect());
        let (tiles, instructions) = (&known.0.get_or_insert_with(code).1, dense.instructions);
        if labels.len() != points.len() {
            let ranked = &self.numbers[..self.numbers.len().min(MOST_RANKED)];
            let nearest =
                tiles.iter().flat_map(|lanes| lanes.nearest(instructions, &self.codes, ranked, 1));
            *labels = nearest.map(|(center, _)| center.into()).collect();
        }
        let (mut squares, mut rivals) = (vec![0.0; points.len()], Vec::new());
        let outputs = labels.chunks_mut(TILE).zip(squares.chunks_mut(TILE));
        dispatch!(instructions, simd => for ((first, lanes), (labels, least)) in (0..).step_by(TILE).zip(tiles).zip(outputs) {
            let reach = |lane: usize, square: f64| self.frame.reach(square.sqrt() + UNDERFLOW) + lanes.errors[lane];
            let mut reaches = [0.0; TILE];
            for (lane, (label, least)) in labels.iter_mut().zip(&mut *least).enumerate() {
                *label = (*label).min(self.numbers.len() as u32 - 1);
                *least = square(simd, points.row(first + lane), dense.center(*label));
                reaches[lane] = reach(lane, *least);
            }
            rivals.clear();
            lanes.for_each_square((simd, instructions), &self.codes, &self.numbers, #[inline(always)] |center, squares| {
                let error = self.codes.error(center);
                for lane in set_bits(Lanes::within(simd, squares, &reaches, error) & lanes.used()) {
                    if center != labels[lane] {
                        rivals.push((lane, center, squares[lane].max(0.0).sqrt() - error));
                    }
                }
            });
            for &(lane, center, lower) in &rivals {
                if lower <= reaches[lane] {
                    challenge(simd, dense, points.row(first + lane), center, &mut labels[lane], &mut least[lane]);
                    reaches[lane] = reach(lane, least[lane]);
                }
            }
        });
        squares
    }
}
