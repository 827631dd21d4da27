//! Where to cut the circle of longitudes, so that rows on both sides of the date line stay together.

/// By how many degrees another cut must narrow the picture, or a map of the world would be cut
/// at whichever ocean happens to be emptiest.
const LEAST_GAIN: usize = 30;

/// The longitudes below the result belong 360 degrees further east. None keeps the usual cut.
pub(super) fn cut(longitudes: impl Iterator<Item = f64>) -> Option<f64> {
    // Each whole degree, whether they run from -180 to 180 or from 0 to 360.
    let mut has_rows = [false; 541];
    for longitude in longitudes {
        if !(-180.0..=360.0).contains(&longitude) {
            return None;
        }
        has_rows[(longitude + 180.0) as usize] = true;
    }
    let degrees: Vec<_> = (0..has_rows.len()).filter(|&at| has_rows[at]).collect();
    let outer_gap = 360usize.checked_sub(degrees.last()? - degrees.first()?)?;
    let (gap, east) = degrees.windows(2).map(|pair| (pair[1] - pair[0], pair[1])).max()?;
    // Half a degree short, since adding 180 may round a longitude up.
    (gap > outer_gap + LEAST_GAIN).then_some(east as f64 - 180.5)
}

/// As a map labels it.
pub(super) fn within_half_turn(longitude: f64) -> f64 {
    if longitude > 180.0 { longitude - 360.0 } else { longitude }
}
