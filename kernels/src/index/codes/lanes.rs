//! The codes of a tile of queries, and their squares to other codes.

use super::frame::Codes;
use crate::simd::bytes::{PANEL, Products, STRIP, TILE, Tile};
use crate::simd::{InstructionSet, NarrowVector, Simd, Vector, dispatch, prefetch};

/// [`Lanes::nearest`] keeps a row's number in the low bits of its square.
pub(crate) const MOST_RANKED: usize = 1 << 14;

pub(crate) struct Lanes {
    tile: Tile,
    pub len: usize,
    pub steps: [f32; TILE],
    squares: [f32; TILE],
    pub errors: [f32; TILE],
}

impl Default for Lanes {
    fn default() -> Self {
        let zeros = [0.0; TILE];
        Self { tile: Tile::default(), len: 0, steps: zeros, squares: zeros, errors: zeros }
    }
}

impl Lanes {
    /// All the codes, a tile at a time.
    pub fn of(codes: &Codes) -> impl Iterator<Item = Self> {
        codes.all().step_by(TILE).map(|first| {
            let mut lanes = Self::default();
            lanes.fill(codes, &Vec::from_iter((first..codes.all().end).take(TILE)));
            lanes
        })
    }

    /// There are 1 to [`TILE`] `members`.
    pub fn fill(&mut self, codes: &Codes, members: &[u32]) {
        let mut vectors = [&[][..]; TILE];
        for (lane, &row) in members.iter().enumerate() {
            let code = codes.rows[row as usize];
            vectors[lane] = codes.values(row);
            prefetch(vectors[lane]);
            (self.steps[lane], self.squares[lane], self.errors[lane]) =
                (code.step, code.square, code.error);
        }
        self.len = members.len();
        dispatch!(InstructionSet::best(), _simd => self.tile.fill(&vectors[..members.len()]));
    }

    /// A bit for each lane that holds a query.
    #[inline(always)]
    pub fn used(&self) -> u64 {
        u64::MAX >> (TILE - self.len)
    }

    /// Visits each of `rows`, with the products of its integers and the lanes'.
    #[inline(always)]
    pub fn for_each_product(
        &self,
        instructions: InstructionSet,
        codes: &Codes,
        rows: &[u32],
        mut visit: impl FnMut(u32, &mut [f32; TILE]),
    ) {
        let mut products = Products::default();
        for rows in rows.chunks(STRIP) {
            let mut strip = [codes.values(rows[0]); STRIP];
            for (vector, &row) in strip.iter_mut().zip(rows) {
                *vector = codes.values(row);
            }
            self.tile.multiply(instructions, &strip, &mut products);
            for (&row, products) in rows.iter().zip(&mut products.0) {
                visit(row, products);
            }
        }
    }

    /// Visits each of `rows`, with its code's squares to the lanes'. Every processor gives the same.
    #[inline(always)]
    pub fn for_each_square<S: Simd>(
        &self,
        (simd, instructions): (S, InstructionSet),
        codes: &Codes,
        rows: &[u32],
        mut visit: impl FnMut(u32, &[f32; TILE]),
    ) {
        self.for_each_product(
            instructions,
            codes,
            rows,
            #[inline(always)]
            |row, values| {
                let code = codes.rows[row as usize];
                for panel in 0..TILE / PANEL {
                    let products = lanes(simd, values, panel)
                        * (2.0 * code.step)
                        * lanes(simd, &self.steps, panel);
                    let squares = lanes(simd, &self.squares, panel) + code.square - products;
                    values.as_chunks_mut().0[panel] = *squares.lanes();
                }
                visit(row, values);
            },
        );
    }

    /// A bit for each lane whose square is below that of its own length plus `more`.
    #[inline(always)]
    pub fn within<S: Simd>(
        simd: S,
        squares: &[f32; TILE],
        lengths: &[f32; TILE],
        more: f32,
    ) -> u64 {
        let mut mask = 0;
        for panel in 0..TILE / PANEL {
            let reach = lanes(simd, lengths, panel) + more;
            mask |= u64::from(lanes(simd, squares, panel).below(reach * reach)) << (panel * PANEL);
        }
        mask
    }

    /// For each lane, the `count` of `rows` whose codes are nearest, in order, each with about its
    /// square. There are from `count` to [`MOST_RANKED`] of them, numbered below that.
    pub fn nearest(
        &self,
        instructions: InstructionSet,
        codes: &Codes,
        rows: &[u32],
        count: usize,
    ) -> Vec<(u16, f32)> {
        const MASK: u32 = MOST_RANKED as u32 - 1;
        let mut least = vec![[f32::INFINITY; TILE]; count];
        dispatch!(instructions, simd => self.for_each_square((simd, instructions), codes, rows, #[inline(always)] |row, squares| {
            for panel in 0..TILE / PANEL {
                let square = lanes(simd, squares, panel).max(simd.splat_narrow(1e-30));
                let mut new = square.with_bits(MASK, row);
                if new.any_below(lanes(simd, &least[count - 1], panel)) {
                    for least in &mut least {
                        let old = lanes(simd, least, panel);
                        least.as_chunks_mut().0[panel] = *old.min(new).lanes();
                        new = old.max(new);
                    }
                }
            }
        }));
        let ranked = (0..self.len).flat_map(|lane| least.iter().map(move |least| least[lane]));
        ranked.map(|square| ((square.to_bits() & MASK) as u16, square)).collect()
    }
}

#[inline(always)]
fn lanes<S: Simd>(simd: S, values: &[f32; TILE], panel: usize) -> S::F32s {
    simd.load_narrow(values.as_chunks().0[panel])
}
