//! Products by NEON's `sdot`, which the first 64-bit Arm processors lack.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{PANEL, Products, STRIP, Strip, Tile};

#[inline(always)]
pub(super) fn multiply(tile: &Tile, strip: &Strip, out: &mut Products) {
    match is_aarch64_feature_detected!("dotprod") {
        // SAFETY: the feature has been detected.
        true => unsafe { with_dot_products(tile, strip, out) },
        false => tile.multiply_plainly(strip, out),
    }
}

/// A strip's values are below 128, so they are the same when read as signed.
#[target_feature(enable = "neon,dotprod")]
fn with_dot_products(tile: &Tile, strip: &Strip, out: &mut Products) {
    let strip = strip.map(|vector| &vector[..tile.quads]);
    for (panel, start) in tile.totals.iter().enumerate() {
        // SAFETY: it reads one array of 64 bytes.
        let mut sums = [unsafe { start.as_ptr().cast::<[int32x4_t; 4]>().read_unaligned() }; STRIP];
        for (at, line) in tile.panel(panel).iter().enumerate() {
            // SAFETY: a line has 64 bytes, and is aligned so.
            let line = unsafe { (&raw const *line).cast::<[int8x16_t; 4]>().read() };
            for (sums, vector) in sums.iter_mut().zip(strip) {
                let quad = vdupq_n_s32(i32::from_le_bytes(vector[at]));
                for (sum, quarter) in sums.iter_mut().zip(line) {
                    // SAFETY: it touches only its registers. The intrinsic for it is not yet stable.
                    unsafe {
                        asm!(
                            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                            inout(vreg) *sum, in(vreg) quarter, in(vreg) quad,
                            options(pure, nomem, nostack, preserves_flags)
                        );
                    }
                }
            }
        }
        for (sums, out) in sums.into_iter().zip(&mut out.0) {
            for (sum, out) in sums.into_iter().zip(out[panel * PANEL..].as_chunks_mut::<4>().0) {
                // SAFETY: it writes one array of 16 bytes.
                unsafe { vst1q_f32(out.as_mut_ptr(), vcvtq_f32_s32(sum)) };
            }
        }
    }
}
