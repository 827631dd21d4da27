//! Searches rows of bits by trying them all, sixteen queries at a time.
//!
//! Their distances take few values, so ties are the rule. The rows are in the order of their ids: once
//! a query has k, only a row that is strictly nearer is of use.

use super::search::{
    Base, Neighbor, NeighborIndex, Neighbors, Queries, Shortlist, TooManyPairs, Wanted,
};
use crate::metric::Metric;
use crate::metric::bits::WORD_BITS;
use crate::points::Stored;
use crate::simd::{Simd, Vector, dispatch, set_bits, shared_bits};

const LANES: usize = 16;
const ROWS_AT_ONCE: usize = 128;

pub(super) struct BitScan {
    /// As many as hold the highest bit of any row.
    width: usize,
    words: Vec<u64>,
    counts: Vec<f32>,
}

/// Packs a row as far as `out` goes, and returns how many bits it has.
fn pack(row: &[f64], out: &mut [u64]) -> u32 {
    let mut count = 0;
    for (at, word) in row.iter().map(|&word| word as u64).enumerate() {
        let (first, shifted) = (at * WORD_BITS / 64, u128::from(word) << (at * WORD_BITS % 64));
        out.iter_mut()
            .skip(first)
            .zip([shifted as u64, (shifted >> 64) as u64])
            .for_each(|(out, part)| *out |= part);
        count += word.count_ones();
    }
    count
}

/// One query's rows so far.
struct Seeker {
    count: u32,
    shortlist: Shortlist,
    is_full: bool,
}

impl Seeker {
    /// A row that has b bits and shares s is of use only if `factors[0] s - factors[1] b > factors[2]`.
    fn factors(&self, metric: Metric) -> [f32; 3] {
        const NEVER: [f64; 3] = [0.0, 0.0, 1.0];
        let (own, radius) = (f64::from(self.count), self.shortlist.radius);
        let factors = match metric {
            _ if self.is_full && radius == 0.0 => NEVER,
            Metric::Hamming => {
                [2.0, 1.0, own - radius.min(1e6).floor() + if self.is_full { 0.5 } else { -0.5 }]
            }
            _ if self.is_full && radius == 1.0 && own == 0.0 => [0.0, 1.0, -0.5],
            _ if self.is_full && radius == 1.0 => [1.0, 0.0, 0.5],
            _ => {
                let share = (1.0 - radius).max(0.0);
                [(1.0 + share) * (1.0 + 1e-6), share, share * own - 1e-3]
            }
        };
        factors.map(|factor| factor as f32)
    }
}

impl BitScan {
    pub fn new(rows: Stored) -> Self {
        let (all, mut bits) = (0..rows.len() as u32, 1);
        rows.for_each(all.clone(), |row| {
            if let Some(last) = row.iter().rposition(|&word| word > 0.0) {
                bits = bits.max(last * WORD_BITS + (row[last] as u32).ilog2() as usize + 1);
            }
        });
        let width = bits.div_ceil(64);
        let (mut words, mut counts) = (vec![0; rows.len() * width], Vec::with_capacity(rows.len()));
        rows.for_each(all, |row| {
            counts.push(pack(row, &mut words[counts.len() * width..][..width]) as f32)
        });
        Self { width, words, counts }
    }

    #[inline(always)]
    fn scan<S: Simd>(
        &self,
        simd: S,
        base: Base,
        lanes: &[[u64; LANES]],
        seekers: &mut [Seeker],
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let (mut factors, mut shared) =
            ([[0.0; LANES], [0.0; LANES], [1.0; LANES]], [[0.0; LANES]; ROWS_AT_ONCE]);
        let set = |factors: &mut [[f32; LANES]; 3], lane: usize, seeker: &Seeker| {
            factors
                .iter_mut()
                .zip(seeker.factors(base.metric))
                .for_each(|(all, own)| all[lane] = own);
        };
        seekers.iter().enumerate().for_each(|(lane, seeker)| set(&mut factors, lane, seeker));
        let runs =
            self.words.chunks(ROWS_AT_ONCE * self.width).zip(self.counts.chunks(ROWS_AT_ONCE));
        for (first, (words, counts)) in (0..).step_by(ROWS_AT_ONCE).zip(runs) {
            shared_bits(base.instructions, lanes, words, &mut shared);
            out.distances_computed += (counts.len() * seekers.len()) as u64;
            let [a, b, bar] = [
                simd.load_narrow(factors[0]),
                simd.load_narrow(factors[1]),
                simd.load_narrow(factors[2]),
            ];
            let mut has_changed = false;
            for (at, (shared, &count)) in shared.iter().zip(counts).enumerate() {
                for lane in set_bits(bar.below(a * simd.load_narrow(*shared) - b * count)) {
                    let (seeker, shared) = (&mut seekers[lane], shared[lane] as u32);
                    let distance =
                        base.metric.of_bits(shared, seeker.count + count as u32 - shared);
                    let neighbor = Neighbor { distance, row: (first + at) as u32 };
                    // Positions stand in for ids.
                    if seeker.shortlist.offer(neighbor, wanted, &|a, b| a.cmp(&b)) {
                        seeker.is_full = !wanted.ties;
                        set(&mut factors, lane, seeker);
                    }
                    has_changed = true;
                }
            }
            if has_changed {
                wanted.check(
                    out.rows.len()
                        + seekers.iter().map(|it| it.shortlist.found.len()).sum::<usize>(),
                )?;
                if seekers.iter().all(|seeker| seeker.is_full && seeker.shortlist.radius == 0.0) {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl NeighborIndex for BitScan {
    fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let with_own = wanted.counting_own_row(queries);
        for queries in queries.chunks(LANES) {
            let (mut lanes, mut seekers) = (vec![[0; LANES]; self.width], Vec::new());
            for (lane, query) in queries.points.rows().enumerate() {
                let (mut words, mut shortlist) = (vec![0; self.width], Shortlist::default());
                shortlist.reset(queries.radius(lane), with_own);
                seekers.push(Seeker { count: pack(query, &mut words), shortlist, is_full: false });
                lanes.iter_mut().zip(words).for_each(|(lanes, word)| lanes[lane] = word);
            }
            dispatch!(base.instructions, simd => self.scan(simd, base, &lanes, &mut seekers, with_own, out))?;
            for (query, Seeker { mut shortlist, .. }) in seekers.into_iter().enumerate() {
                shortlist.finish(with_own, &|a, b| a.cmp(&b));
                out.push_others(
                    &shortlist.found,
                    queries.first_own_row.map(|first| first + query),
                    wanted,
                )?;
            }
        }
        Ok(())
    }
}
