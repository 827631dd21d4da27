//! Products by AVX-512 VNNI, and by AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{PANEL, Products, RUN, STRIP, Strip, Tile};
use crate::simd::avx512::Avx512;

#[inline(always)]
pub(super) fn with_avx512(_: Avx512, tile: &Tile, strip: &Strip, out: &mut Products) {
    let has_vnni = is_x86_feature_detected!("avx512vnni");
    // SAFETY: the proof stands for AVX-512 Foundation, which includes AVX2, and VNNI has been detected.
    unsafe {
        match tile.panels() {
            _ if !has_vnni => in_16_bits(tile, strip, out),
            1 => in_32_bits::<1>(tile, strip, out),
            2 => in_32_bits::<2>(tile, strip, out),
            3 => in_32_bits::<3>(tile, strip, out),
            _ => in_32_bits::<4>(tile, strip, out),
        }
    }
}

#[inline(always)]
pub(super) fn with_avx2(_: fearless_simd::Avx2, tile: &Tile, strip: &Strip, out: &mut Products) {
    // SAFETY: the proof stands for AVX2.
    unsafe { in_16_bits(tile, strip, out) }
}

#[target_feature(enable = "avx512f,avx512vnni")]
fn in_32_bits<const PANELS: usize>(tile: &Tile, strip: &Strip, out: &mut Products) {
    let strip = strip.map(|vector| &vector[..tile.quads]);
    let panels: [_; PANELS] = std::array::from_fn(|panel| tile.panel(panel));
    let mut sums = [[_mm512_setzero_si512(); PANELS]; STRIP];
    for panel in 0..PANELS {
        // SAFETY: it reads one array of 64 bytes.
        let start = unsafe { _mm512_loadu_si512(tile.totals[panel].as_ptr().cast()) };
        sums.iter_mut().for_each(|sums| sums[panel] = start);
    }
    for at in 0..tile.quads {
        let mut lines = sums[0];
        for (line, panel) in lines.iter_mut().zip(panels) {
            // SAFETY: a panel has `quads` lines, each of 64 bytes and aligned so.
            *line = unsafe { _mm512_load_si512(panel.as_ptr().add(at).cast()) };
        }
        for (sums, vector) in sums.iter_mut().zip(strip) {
            // SAFETY: each vector was cut to `quads`.
            let quad = _mm512_set1_epi32(i32::from_le_bytes(unsafe { *vector.get_unchecked(at) }));
            for (sum, line) in sums.iter_mut().zip(lines) {
                *sum = _mm512_dpbusd_epi32(*sum, quad, line);
            }
        }
    }
    for (sums, out) in sums.into_iter().zip(&mut out.0) {
        for (sum, out) in sums.into_iter().zip(out.as_chunks_mut::<PANEL>().0) {
            // SAFETY: it writes one array of 64 bytes.
            unsafe { _mm512_storeu_ps(out.as_mut_ptr(), _mm512_cvtepi32_ps(sum)) };
        }
    }
}

/// A sum may wrap on the way, but is back within 16 bits at the end of its run. So it takes one
/// multiplication for 32 products, where widening each step would take two.
#[target_feature(enable = "avx2")]
fn in_16_bits(tile: &Tile, strip: &Strip, out: &mut Products) {
    let strip = strip.map(|vector| &vector[..tile.quads]);
    for (panel, starts) in tile.starts.chunks(tile.quads.div_ceil(RUN)).enumerate() {
        let lines = tile.panel(panel);
        out.0.iter_mut().for_each(|out| out[panel * PANEL..][..PANEL].fill(0.0));
        for (run, start) in starts.iter().enumerate() {
            // SAFETY: it reads one array of 64 bytes.
            let mut sums =
                [unsafe { start.as_ptr().cast::<[__m256i; 2]>().read_unaligned() }; STRIP];
            for at in run * RUN..tile.quads.min((run + 1) * RUN) {
                // SAFETY: a panel has `quads` lines, each of 64 bytes and aligned so.
                let line = unsafe { lines.as_ptr().add(at).cast::<[__m256i; 2]>().read() };
                for (sums, vector) in sums.iter_mut().zip(strip) {
                    // SAFETY: each vector was cut to `quads`.
                    let quad = i32::from_le_bytes(unsafe { *vector.get_unchecked(at) });
                    let quad = _mm256_set1_epi32(quad);
                    for (sum, half) in sums.iter_mut().zip(line) {
                        *sum = _mm256_add_epi16(*sum, _mm256_maddubs_epi16(quad, half));
                    }
                }
            }
            for (sums, out) in sums.into_iter().zip(&mut out.0) {
                for (sum, out) in sums.into_iter().zip(out[panel * PANEL..].as_chunks_mut::<8>().0)
                {
                    let more = _mm256_cvtepi32_ps(_mm256_madd_epi16(sum, _mm256_set1_epi16(1)));
                    let out = out.as_mut_ptr();
                    // SAFETY: it reads and writes one array of 32 bytes.
                    unsafe { _mm256_storeu_ps(out, _mm256_add_ps(_mm256_loadu_ps(out), more)) };
                }
            }
        }
    }
}
