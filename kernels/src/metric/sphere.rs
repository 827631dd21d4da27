//! Places on the Earth, as rows that a euclidean index can hold.
//!
//! A row is a point of the unit sphere, whose chords filter, and then the longitude, latitude and
//! latitude's cosine, from which the distance is reported. Those three are scaled by a power of two
//! too small to move any length, so two rows are equal only if their distances to all others are.

use std::f64::consts::{FRAC_PI_2, PI};

/// The mean radius in metres.
const RADIUS: f64 = 6_371_008.8;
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

#[inline]
pub fn embed(longitude: f64, latitude: f64) -> [f64; WIDTH] {
    let (y, x) = libm::sincos(longitude * (PI / 180.0));
    let (z, cosine) = libm::sincos(latitude * (PI / 180.0));
    [x * cosine, y * cosine, z, longitude * SHRINK, latitude * SHRINK, cosine * SHRINK]
}

#[inline]
pub fn unit_vector(longitude: f64, latitude: f64) -> [f64; AXES] {
    let [x, y, z, ..] = embed(longitude, latitude);
    [x, y, z]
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
    let mut east = (a[3] - b[3]).abs() * RESTORE;
    if east > 180.0 {
        east -= 360.0;
    }
    let east = libm::sin(east * (PI / 360.0));
    let north = libm::sin((a[4] - b[4]) * RESTORE * (PI / 360.0));
    let haversine = north * north + (a[5] * RESTORE) * (b[5] * RESTORE) * (east * east);
    2.0 * RADIUS * libm::asin(haversine.sqrt().min(1.0))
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
