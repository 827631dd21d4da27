//! The chance that one table's probes reach a row, by its distance from the query.
//!
//! At a distance of u widths, a row lies a normal deviate of u slabs away along each direction.
//! That is summed exactly over the probes, and averaged over places of the query.

use std::collections::HashSet;
use std::f64::consts::{LN_2, SQRT_2};

use super::probes::{Prober, crossings};
use super::scheme::{MAX_HASHES, Method};
use crate::random::Draws;

/// The values of u run from 1/256 to about 13.
const POINTS: usize = 48;
const LEAST_LOG: f64 = -8.0 * LN_2;
const LOG_STEP: f64 = LN_2 / 4.0;
/// A row is taken never to be found further slabs away.
const FARTHEST: usize = 2;
const PLACES: usize = 32;
/// Many probes, or entropy's many widths, afford fewer places.
const PROBES_OVER_PLACES: usize = 32 << 10;
const ENTROPY_PLACES: usize = 8;
const FOR_PLACES: u64 = 4;
const FOR_OFFSETS: u64 = 5;

type Values = [f64; POINTS];

/// Logarithms of the chance.
pub(super) struct Curve(Values);

impl Curve {
    /// `log` is that of u.
    pub fn at(&self, log: f64) -> f64 {
        let position = (log - LEAST_LOG) / LOG_STEP;
        if position < 0.0 {
            return libm::exp(self.0[0] * libm::exp(log - LEAST_LOG));
        }
        let below = (position as usize).min(POINTS - 2);
        let slope = (self.0[below + 1] - self.0[below]).min(0.0);
        libm::exp(self.0[below] + slope * (position - below as f64))
    }
}

/// A query, by its place in the slab of each hash.
struct Query {
    places: Vec<f32>,
    /// For each hash, the chance of each slab from `FARTHEST` below the query's to as far above.
    chances: Vec<[Values; 2 * FARTHEST + 1]>,
}

/// Queries at random places in their slabs, over which the chance of a collision is averaged.
pub(super) struct CollisionModel(Vec<Query>);

impl CollisionModel {
    pub fn new() -> Self {
        let query = |number| {
            let mut draws = Draws::new(0, FOR_PLACES, number as u64);
            let places: Vec<_> = (0..MAX_HASHES).map(|_| draws.uniform() as f32).collect();
            Query {
                chances: places.iter().map(|&place| slab_chances(place.into())).collect(),
                places,
            }
        };
        Self((0..PLACES).map(query).collect())
    }

    /// A curve for each count of `probes`, which rise. `reach` is entropy's, in widths.
    pub fn curves(
        &self,
        method: Method,
        hashes: usize,
        probes: &[usize],
        reach: f64,
    ) -> Vec<Curve> {
        // With these weights, a code's hexadecimal digits are its slabs.
        let weights: Vec<u128> = (0..hashes).map(|hash| 1 << (4 * hash)).collect();
        let (home, most) = (weights.iter().sum::<u128>() * 8, probes[probes.len() - 1]);
        let (prober, places) = if method == Method::Entropy {
            let offsets = Draws::new(0, FOR_OFFSETS, 0).normal_vector((most - 1) * hashes);
            let offsets: Vec<_> =
                offsets.iter().map(|x| (x * reach).clamp(-6.0, 6.0) as f32).collect();
            (Prober::offsetting(weights, &offsets), ENTROPY_PLACES)
        } else {
            (Prober::crossing(weights, crossings(hashes, most)), PLACES)
        };
        let queries = &self.0[..(PROBES_OVER_PLACES / most).clamp(1, places)];
        let (mut sums, mut codes, mut seen) =
            (vec![[0.0; POINTS]; probes.len()], Vec::new(), HashSet::new());
        for query in queries {
            prober.probe(home, &query.places[..hashes], &mut codes);
            seen.clear();
            let at_home = query.chances[..hashes]
                .iter()
                .fold([1.0; POINTS], |all, slabs| times(all, &slabs[FARTHEST]));
            let (mut relative, mut codes) = ([0.0; POINTS], codes.iter().zip(1..).peekable());
            for (sums, &probes) in sums.iter_mut().zip(probes) {
                while let Some((&code, _)) = codes.next_if(|&(_, count)| count <= probes) {
                    if method != Method::Entropy || seen.insert(code) {
                        add(&mut relative, &query.relative_chance(code, home));
                    }
                }
                add(sums, &times(relative, &at_home));
            }
        }
        let log = |sum: f64| libm::log((sum / queries.len() as f64).clamp(f64::MIN_POSITIVE, 1.0));
        sums.into_iter().map(|sums| Curve(sums.map(log))).collect()
    }
}

impl Query {
    /// That of a bucket over that of the query's own.
    fn relative_chance(&self, code: u128, home: u128) -> Values {
        let (mut chance, mut moved) = ([1.0; POINTS], code ^ home);
        while moved != 0 {
            let hash = moved.trailing_zeros() as usize / 4;
            moved &= !(15 << (4 * hash));
            let slab = ((code >> (4 * hash)) as usize % 16 + FARTHEST).wrapping_sub(8);
            chance = times(chance, self.chances[hash].get(slab).unwrap_or(&[0.0; POINTS]));
        }
        chance
    }
}

/// The other slabs' are relative to that of the query's own.
fn slab_chances(place: f64) -> [Values; 2 * FARTHEST + 1] {
    let mut chances = [[0.0; POINTS]; 2 * FARTHEST + 1];
    for point in 0..POINTS {
        let deviation = libm::exp(LEAST_LOG + LOG_STEP * point as f64);
        let below: [f64; 2 * FARTHEST + 2] = std::array::from_fn(|wall| {
            libm::erf((wall as f64 - FARTHEST as f64 - place) / (deviation * SQRT_2)) / 2.0
        });
        let own = below[FARTHEST + 1] - below[FARTHEST];
        for (slab, chances) in chances.iter_mut().enumerate() {
            chances[point] =
                if slab == FARTHEST { own } else { (below[slab + 1] - below[slab]) / own };
        }
    }
    chances
}

fn times(values: Values, factors: &Values) -> Values {
    std::array::from_fn(|point| values[point] * factors[point])
}

fn add(sums: &mut Values, values: &Values) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}
