//! Exact products of 7-bit integers: a *tile* of up to 64 vectors, one in each lane, with a *strip*
//! of six others. Every instruction set gives the same integers.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::{InstructionSet, Set};

pub(crate) const PANEL: usize = 16;
pub(crate) const TILE: usize = 4 * PANEL;
pub(crate) const STRIP: usize = 6;
/// A stored value is a code of at most this size, plus [`ZERO`].
pub(crate) const MOST_CODE: f32 = 63.0;
pub(crate) const ZERO: u8 = 64;
/// AVX2 sums a *run* of so many quads in 16 bits, the first and last two values of each apart.
pub(crate) const RUN: usize = 32;
/// If the codes of no such half are longer, no sum of products leaves 16 bits (Cauchy and Schwarz).
pub(crate) const MOST_LENGTH: f32 = 181.0;

pub(crate) type Quad = [u8; 4];
pub(crate) type Strip<'a> = [&'a [Quad]; STRIP];

/// For each vector of a strip, its product with each lane.
#[repr(align(64))]
pub(crate) struct Products(pub [[f32; TILE]; STRIP]);

impl Default for Products {
    fn default() -> Self {
        Self([[0.0; TILE]; STRIP])
    }
}

/// A quad of signed codes for each lane of a panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([Quad; PANEL]);

#[derive(Default)]
pub(crate) struct Tile {
    quads: usize,
    /// One panel after another.
    lines: Vec<Line>,
    /// For each run of each panel, what cancels the strip's [`ZERO`]s in each half, modulo 2¹⁶.
    starts: Vec<[i16; 2 * PANEL]>,
    /// The same for a whole panel.
    totals: Vec<[i32; PANEL]>,
}

impl Tile {
    /// There are 1 to [`TILE`] vectors, of one length. Lanes past the last repeat it.
    #[inline(always)]
    pub fn fill(&mut self, vectors: &[&[Quad]]) {
        self.quads = vectors[0].len();
        self.lines.resize(vectors.len().div_ceil(PANEL) * self.quads, Line([[0; 4]; PANEL]));
        self.starts.clear();
        self.totals.clear();
        for (lines, vectors) in self.lines.chunks_mut(self.quads).zip(vectors.chunks(PANEL)) {
            for lane in 0..PANEL {
                for (line, &quad) in lines.iter_mut().zip(vectors[lane.min(vectors.len() - 1)]) {
                    line.0[lane] = quad;
                }
            }
            let mut totals = [0; PANEL];
            for run in lines.chunks_mut(RUN) {
                let mut sums = [0i16; 2 * PANEL];
                for line in run {
                    let values = line.0.as_flattened_mut();
                    for (sum, &pair) in sums.iter_mut().zip(values.as_chunks().0) {
                        let pair = i16::from_le_bytes(pair);
                        *sum = sum.wrapping_add((pair & 0xff).wrapping_add(pair >> 8));
                    }
                    values.iter_mut().for_each(|value| *value = value.wrapping_sub(ZERO));
                }
                self.starts.push(sums);
            }
            let runs = self.starts.len() - self.quads.div_ceil(RUN);
            for (run, sums) in self.starts[runs..].iter_mut().enumerate() {
                let zeros = 2 * (self.quads - run * RUN).min(RUN) as i32 * i32::from(ZERO);
                for (half, sum) in sums.iter_mut().enumerate() {
                    let start = (zeros - i32::from(*sum)) * i32::from(ZERO);
                    *sum = start as i16;
                    totals[half / 2] += start;
                }
            }
            self.totals.push(totals);
        }
    }

    #[inline(always)]
    pub fn panels(&self) -> usize {
        self.totals.len()
    }

    #[inline(always)]
    fn panel(&self, panel: usize) -> &[Line] {
        &self.lines[panel * self.quads..][..self.quads]
    }

    /// Fills the lanes of the tile's panels.
    #[inline(always)]
    pub fn multiply(&self, instructions: InstructionSet, strip: &Strip, out: &mut Products) {
        match instructions.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(proof) => x86::with_avx512(proof, self, strip, out),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(proof) => x86::with_avx2(proof, self, strip, out),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(_) => neon::multiply(self, strip, out),
            Set::Portable(_) => self.multiply_plainly(strip, out),
        }
    }

    fn multiply_plainly(&self, strip: &Strip, out: &mut Products) {
        for (vector, out) in strip.iter().zip(&mut out.0) {
            for (panel, out) in out.chunks_mut(PANEL).enumerate().take(self.panels()) {
                out.fill(0.0);
                for (lines, quads) in self.panel(panel).chunks(RUN).zip(vector.chunks(RUN)) {
                    let mut sums = [0i16; 4 * PANEL];
                    for (line, quad) in lines.iter().zip(quads) {
                        let codes = quad.map(|value| i16::from(value.wrapping_sub(ZERO) as i8));
                        for (at, &own) in line.0.as_flattened().iter().enumerate() {
                            let product = i16::from(own as i8).wrapping_mul(codes[at % 4]);
                            sums[at] = sums[at].wrapping_add(product);
                        }
                    }
                    for (out, sums) in out.iter_mut().zip(sums.as_chunks::<4>().0) {
                        *out += sums.iter().map(|&sum| f32::from(sum)).sum::<f32>();
                    }
                }
            }
        }
    }
}
