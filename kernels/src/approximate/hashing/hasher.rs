//! Finds rows' buckets, with the same result on every processor: each hash is a SIMD lane of its
//! own, summed in feature order without fused multiply-add.

use super::probes::{Prober, crossings};
use super::scheme::{Method, Scheme};
use crate::approximate::narrow::{LANES, Panel, STRIP, fold_strip, narrow_rows, panels};
use crate::metric::normalize;
use crate::points::Stored;
use crate::random::{Draws, hash};
use crate::simd::{InstructionSet, Simd, Vector, dispatch};

const FOR_HASHES: u64 = 0;
const FOR_LAYERS: u64 = 1;
const FOR_OFFSETS: u64 = 2;
/// The outer hash's weights are whole multiples of its inverse.
pub(super) const LAYER_UNIT: f64 = 65_536.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket {
    /// Names it among those of all tables and groups.
    pub key: u64,
    /// A projection of its slab numbers, in which nearby buckets differ little.
    pub(super) layer: i64,
    pub(super) table: u32,
    /// Some bits of its group's hash.
    pub(super) group: u32,
}

pub struct Hasher<'a> {
    scheme: &'a Scheme,
    instructions: InstructionSet,
    directions: Vec<Panel>,
    shifts: Vec<[f32; LANES]>,
    /// For each table.
    probers: Vec<Prober>,
}

/// Where a strip of rows falls, with a whole number of panels for each row.
struct Positions {
    slabs: Vec<i32>,
    places: Vec<f32>,
}

impl<'a> Hasher<'a> {
    pub fn new(scheme: &'a Scheme, instructions: InstructionSet) -> Self {
        let (dims, count) = (scheme.center.len(), scheme.tables * scheme.hashes);
        let (mut directions, mut shifts) = (Vec::new(), vec![[0.0; LANES]; count.div_ceil(LANES)]);
        for (number, shift) in shifts.as_flattened_mut()[..count].iter_mut().enumerate() {
            let mut draws = Draws::new(scheme.seed, FOR_HASHES, number as u64);
            *shift = draws.uniform() as f32;
            directions.extend(draws.normal_vector(dims).into_iter().map(|x| x as f32));
        }
        let directions = panels(&directions, dims);
        let mut hasher = Self { scheme, instructions, directions, shifts, probers: Vec::new() };
        hasher.probers = hasher.probers();
        hasher
    }

    /// What one holds.
    pub fn bytes(scheme: &Scheme) -> usize {
        let per_table = scheme.hashes * (scheme.center.len() + scheme.probes) * size_of::<f32>();
        scheme.tables * (per_table + scheme.probes * size_of::<Bucket>())
    }

    fn probers(&self) -> Vec<Prober> {
        let &Scheme { tables, hashes, probes, .. } = self.scheme;
        if self.scheme.method != Method::Entropy {
            let crossings = crossings(hashes, probes);
            let prober = |table| Prober::crossing(self.weights(table), crossings.clone());
            return (0..tables).map(prober).collect();
        }
        let offsets: Vec<_> = (1..probes).map(|number| self.offset(number)).collect();
        let prober = |table| {
            let own = offsets.iter().flat_map(|offset| &offset[table * hashes..][..hashes]);
            Prober::offsetting(self.weights(table), &own.copied().collect::<Vec<_>>())
        };
        (0..tables).map(prober).collect()
    }

    /// The high half of a code is its key, and the low half its layer.
    fn weights(&self, table: usize) -> Vec<u128> {
        let (hashes, mut draws) =
            (self.scheme.hashes, Draws::new(self.scheme.seed, FOR_LAYERS, table as u64));
        let mut direction = draws.normal_vector(hashes);
        normalize(&mut direction);
        let weight = |(number, x): (u64, f64)| {
            let layer = (x * (hashes as f64).sqrt() * LAYER_UNIT) as i64;
            (u128::from(hash(table as u64, number)) << 64).wrapping_add(layer as u128)
        };
        (0..).zip(direction).map(weight).collect()
    }

    /// How many slabs one of entropy's points lies from the query, for every hash.
    fn offset(&self, number: usize) -> Vec<f32> {
        let Scheme { center, reach, width, seed, .. } = self.scheme;
        let mut offset = Draws::new(*seed, FOR_OFFSETS, number as u64).normal_vector(center.len());
        normalize(&mut offset);
        let scale = (reach / width).min(f64::from(i32::MAX));
        let project = |panel: &Panel| {
            panel.iter().zip(&offset).fold([0.0; LANES], |sums, (axis, x)| {
                std::array::from_fn(|lane| sums[lane] + axis[lane] * (x * scale) as f32)
            })
        };
        self.directions.iter().flat_map(project).collect()
    }

    /// Visits each row with its bucket in every table. `group` gives the hash of a row's group.
    pub fn homes(
        &self,
        rows: Stored,
        group: impl Fn(usize) -> u64,
        mut visit: impl FnMut(usize, &[Bucket]),
    ) {
        self.buckets(false, rows, &group, &mut visit);
    }

    /// As [`homes`](Self::homes), with each bucket that the row probes, once.
    pub fn probes(
        &self,
        rows: Stored,
        group: impl Fn(usize) -> u64,
        mut visit: impl FnMut(usize, &[Bucket]),
    ) {
        self.buckets(true, rows, &group, &mut visit);
    }

    /// Not generic, so that it is compiled here, where a dev build optimises it.
    fn buckets(
        &self,
        probes: bool,
        rows: Stored,
        group: &dyn Fn(usize) -> u64,
        visit: &mut dyn FnMut(usize, &[Bucket]),
    ) {
        let (hashes, padded) = (self.scheme.hashes, self.shifts.len() * LANES);
        let mut positions =
            Positions { slabs: vec![0; STRIP * padded], places: vec![0.0; STRIP * padded] };
        let (mut strip, mut scratch) = (vec![0.0; STRIP * rows.dims()], Vec::new());
        let (mut codes, mut buckets) = (Vec::new(), Vec::new());
        let frame = (&self.scheme.center[..], (1.0 / self.scheme.width).min(f64::MAX));
        for first in (0..rows.len()).step_by(STRIP) {
            let members = first..rows.len().min(first + STRIP);
            dispatch!(self.instructions, simd => {
                narrow_rows(rows, members.clone(), frame, &mut scratch, &mut strip);
                self.project(simd, &strip, &mut positions);
            });
            for row in members {
                let group = group(row);
                buckets.clear();
                for (table, prober) in self.probers.iter().enumerate() {
                    let start = (row - first) * padded + table * hashes;
                    let (home, salt) = (
                        prober.code(&positions.slabs[start..][..hashes]),
                        hash(group, table as u64),
                    );
                    let bucket = |code: u128| Bucket {
                        key: hash(salt, (code >> 64) as u64),
                        layer: code as i64,
                        table: table as u32,
                        group: (group >> 33) as u32,
                    };
                    if !probes {
                        buckets.push(bucket(home));
                        continue;
                    }
                    prober.probe(home, &positions.places[start..][..hashes], &mut codes);
                    if self.scheme.method == Method::Entropy {
                        codes.sort_unstable();
                        codes.dedup();
                    }
                    buckets.extend(codes.iter().copied().map(bucket));
                }
                visit(row, &buckets);
            }
        }
    }

    #[inline(always)]
    fn project<S: Simd>(&self, simd: S, strip: &[f32], positions: &mut Positions) {
        let (slabs, _) = positions.slabs.as_chunks_mut::<LANES>();
        let (places, _) = positions.places.as_chunks_mut::<LANES>();
        for (number, (panel, &shifts)) in self.directions.iter().zip(&self.shifts).enumerate() {
            let sums = fold_strip(
                simd,
                panel,
                strip,
                #[inline(always)]
                |sum, direction, x| sum + direction * x,
            );
            for (row, sum) in sums.into_iter().enumerate() {
                let (at, sum) = (row * self.shifts.len() + number, sum + simd.load_narrow(shifts));
                for (lane, x) in sum.lanes().iter().enumerate() {
                    slabs[at][lane] = slab_number(x.floor());
                    places[at][lane] = x - x.floor();
                }
            }
        }
    }
}

/// A whole number's value up to 2²², by an addition that vectorises. Beyond, where f32 hardly
/// tells neighbouring slabs apart, it is some number that still differs for distant rows.
#[inline(always)]
fn slab_number(whole: f32) -> i32 {
    const ZERO: f32 = (3 << 22) as f32;
    (whole + ZERO).to_bits().wrapping_sub(ZERO.to_bits()) as i32
}
