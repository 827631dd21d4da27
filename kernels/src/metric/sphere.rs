//! Places on the Earth, as rows that a euclidean index can hold.
//!
//! A row is a point of the unit sphere, whose chords filter, and then the longitude, latitude and
//! latitude's cosine, from which the distance is reported. Those three are scaled by a power of two
//! too small to move any length, so two rows are equal only if their distances to all others are.

use std::f64::consts::{FRAC_PI_2, PI};

use super::trigonometry::{short_arcsine, short_sine, sine_and_cosine};
use crate::simd::{InstructionSet, dispatch};

/// The mean radius in metres.
pub const RADIUS: f64 = 6_371_008.8;
pub const AXES: usize = 3;
pub(crate) const WIDTH: usize = 6;

/// A computed chord, and the chord of the reported distance, are each within 1e-14 of the true
/// one. This covers both errors for both of two rows that are compared.
pub(crate) const SLACK: f64 = 4e-14;

const SHRINK: f64 = f64::from_bits((1023 - 100) << 52);
const RESTORE: f64 = 1.0 / SHRINK;

/// Says what is wrong with a place in degrees, and on which of its two axes.
pub fn check(longitude: f64, latitude: f64) -> Result<(), (usize, &'static str)> {
    if latitude.abs() > 90.0 {
        Err((
            1,
            "a latitude runs from -90 to 90 degrees. Are the two swapped? Longitude comes first",
        ))
    } else if !(-180.0..=360.0).contains(&longitude) {
        Err((0, "a longitude runs from -180 to 180 degrees, or from 0 to 360"))
    } else {
        Ok(())
    }
}

pub fn embed(longitude: f64, latitude: f64) -> [f64; WIDTH] {
    row(longitude, latitude, direction(longitude, latitude))
}

/// As [`embed`], for many longitudes and latitudes.
pub fn embed_all(places: &[[f64; 2]]) -> Vec<f64> {
    const AT_ONCE: usize = 64;
    let mut rows = Vec::with_capacity(places.len());
    for places in places.chunks(AT_ONCE) {
        let [mut east, mut north, mut up] = [[0.0; AT_ONCE]; AXES];
        dispatch!(InstructionSet::best(), _simd => for at in 0..places.len().min(AT_ONCE) {
            [east[at], north[at], up[at]] = direction(places[at][0], places[at][1]);
        });
        let embedded = |at: usize| row(places[at][0], places[at][1], [east[at], north[at], up[at]]);
        rows.extend((0..places.len()).map(embedded));
    }
    rows.into_flattened()
}

/// The longitude's cosine and sine, and the latitude's sine.
#[inline(always)]
fn direction(longitude: f64, latitude: f64) -> [f64; AXES] {
    let [y, x] = sine_and_cosine(longitude);
    [x, y, sine_and_cosine(latitude)[0]]
}

#[inline(always)]
fn row(longitude: f64, latitude: f64, [x, y, z]: [f64; AXES]) -> [f64; WIDTH] {
    // A pole is one location, whatever its longitude, and the cosine of a rounded right angle is not 0.
    if latitude.abs() == 90.0 {
        return [0.0, 0.0, z, 0.0, latitude * SHRINK, 0.0];
    }
    let cosine = libm::cos(latitude * (PI / 180.0));
    [x * cosine, y * cosine, z, longitude * SHRINK, latitude * SHRINK, cosine * SHRINK]
}

/// The longitude and latitude of an embedded row.
#[inline]
pub(crate) fn place(row: &[f64]) -> [f64; 2] {
    [row[3] * RESTORE, row[4] * RESTORE]
}

/// As [`unit_vector`], by series that a processor can take a vector at a time.
#[inline(always)]
pub(crate) fn quick_unit_vector([longitude, latitude]: [f64; 2]) -> [f64; AXES] {
    let ([y, x], [z, cosine]) = (sine_and_cosine(longitude), sine_and_cosine(latitude));
    [x * cosine, y * cosine, z]
}

/// As clustering takes a place. Checkpoints depend on its bits.
#[inline]
pub fn unit_vector(longitude: f64, latitude: f64) -> [f64; AXES] {
    let (y, x) = libm::sincos(longitude * (PI / 180.0));
    let (z, cosine) = libm::sincos(latitude * (PI / 180.0));
    [x * cosine, y * cosine, z]
}

/// The longitude and latitude of a direction, to a tenth of a micrometre, so that a place whose
/// unit vector it is gets its own digits back.
pub(crate) fn degrees([x, y, z]: [f64; AXES]) -> [f64; 2] {
    const STEPS_PER_DEGREE: f64 = 1e12;
    [libm::atan2(y, x), libm::atan2(z, libm::hypot(x, y))]
        .map(|angle| (angle * (180.0 / PI) * STEPS_PER_DEGREE).round() / STEPS_PER_DEGREE + 0.0)
}

/// The longitude and latitude of a point in EPSG:3857, whose sphere has the equator's radius.
pub fn from_web_mercator(x: f64, y: f64) -> [f64; 2] {
    const EQUATORIAL_RADIUS: f64 = 6_378_137.0;
    let longitude = x / EQUATORIAL_RADIUS * (180.0 / PI);
    let latitude = libm::atan(libm::sinh(y / EQUATORIAL_RADIUS)) * (180.0 / PI);
    // A map repeats to east and west, and its edge may be rounded outwards.
    [libm::remainder(longitude, 360.0), latitude]
}

/// In radians, between unit vectors whose chord has this square.
pub(crate) fn angle(square: f64) -> f64 {
    2.0 * libm::asin((0.5 * square.sqrt()).min(1.0))
}

/// The same in metres.
pub(crate) fn arc(square: f64) -> f64 {
    RADIUS * angle(square)
}

/// In metres, by the half-angle formula.
#[inline(always)]
pub(crate) fn distance(a: &[f64], b: &[f64]) -> f64 {
    let [east, north, cosines] = separation(a, b);
    let short = short_distance(east, north, cosines);
    if short.is_nan() { any_distance(east, north, cosines) } else { short }
}

/// Pairs of rows whose distances are to be computed together.
#[derive(Default)]
pub(crate) struct Separations([Vec<f64>; 3]);

impl Separations {
    #[inline(always)]
    pub fn resize(&mut self, pairs: usize) {
        self.0.iter_mut().for_each(|values| values.resize(pairs, 0.0));
    }

    #[inline(always)]
    pub fn set(&mut self, pair: usize, a: &[f64], b: &[f64]) {
        let [easts, norths, cosines] = &mut self.0;
        [easts[pair], norths[pair], cosines[pair]] = separation(a, b);
    }

    /// Writes each pair's [`distance`].
    #[inline(always)]
    pub fn measure(&self, distances: &mut [f64]) {
        let [easts, norths, cosines] = self.0.each_ref().map(|values| &values[..distances.len()]);
        let mut are_short = true;
        for (at, distance) in distances.iter_mut().enumerate() {
            *distance = short_distance(easts[at], norths[at], cosines[at]);
            are_short &= !distance.is_nan();
        }
        if !are_short {
            for (at, distance) in distances.iter_mut().enumerate().filter(|it| it.1.is_nan()) {
                *distance = any_distance(easts[at], norths[at], cosines[at]);
            }
        }
    }
}

/// The differences in longitude and latitude, still scaled, and the product of the cosines.
#[inline(always)]
fn separation(a: &[f64], b: &[f64]) -> [f64; 3] {
    [a[3] - b[3], a[4] - b[4], (a[5] * RESTORE) * (b[5] * RESTORE)]
}

/// In radians.
#[inline(always)]
fn half_angles(east: f64, north: f64) -> [f64; 2] {
    let east = east.abs() * RESTORE;
    [if east > 180.0 { east - 360.0 } else { east } * (PI / 360.0), north * RESTORE * (PI / 360.0)]
}

/// [`any_distance`] to the bit, or else NaN.
#[inline(always)]
fn short_distance(east: f64, north: f64, cosines: f64) -> f64 {
    let [east, north] = half_angles(east, north);
    let [east, north] = [short_sine(east), short_sine(north)];
    2.0 * RADIUS * short_arcsine((north * north + cosines * (east * east)).sqrt())
}

fn any_distance(east: f64, north: f64, cosines: f64) -> f64 {
    let [east, north] = half_angles(east, north).map(libm::sin);
    2.0 * RADIUS * libm::asin((north * north + cosines * (east * east)).sqrt().min(1.0))
}

/// The chord of an arc of `distance` metres, or slightly more.
#[inline(always)]
pub(crate) fn chord(distance: f64) -> f64 {
    /// Up to this half-angle, an arc is within two millionths of its chord.
    const SHORT: f64 = 0.003;
    match distance / (2.0 * RADIUS) {
        half if half < SHORT || half == f64::INFINITY => 2.0 * half,
        _ => exact_chord(distance),
    }
}

#[inline(always)]
pub(crate) fn exact_chord(distance: f64) -> f64 {
    2.0 * libm::sin((distance / (2.0 * RADIUS)).min(FRAC_PI_2))
}
