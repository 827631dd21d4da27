//! How a shape is made ready to measure.

use pknn_kernels::metric::sphere;
use pknn_kernels::shapes::{Edges, MAX_VERTICES, Outline};
use pknn_kernels::{MAX_MAGNITUDE, Metric};

use crate::metric_name;

/// In steps of this many map units, an edge in Web Mercator is within 2 cm of one that is straight in degrees.
const MERCATOR_STEP: f64 = 1000.0;
/// So far past a pole or the date line, a vertex is rounding alone.
const OVERSHOOT: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placing {
    pub metric: Metric,
    pub has_great_circles: bool,
    pub is_web_mercator: bool,
}

impl Placing {
    /// Appends a usable `outline` to `out`, packed. An error completes "it cannot be measured, since ...".
    pub fn pack(self, outline: &mut Outline, out: &mut Vec<f64>) -> Result<(), String> {
        let numbers = outline.vertices.as_flattened();
        if numbers.iter().fold(false, |any, x| any | (x.abs() > MAX_MAGNITUDE)) {
            return Err(format!("distances overflow beyond a magnitude of {MAX_MAGNITUDE:e}"));
        }
        let edges = match self.metric {
            Metric::Euclidean => Edges::Planar,
            Metric::Haversine if self.has_great_circles => Edges::GreatCircles,
            Metric::Haversine => Edges::Graticular,
            other => {
                return Err(format!(
                    "lines and polygons take the metric 'euclidean' or 'haversine', not '{}'",
                    metric_name(other)
                ));
            }
        };
        if edges != Edges::Planar && self.is_web_mercator {
            *outline = outline.densified(MERCATOR_STEP).ok_or_else(|| {
                format!("on the globe it would have over {MAX_VERTICES} vertices")
            })?;
            // An edge stays straight past the date line, so longitudes are not wrapped.
            let unit = sphere::from_web_mercator(1.0, 0.0)[0];
            outline
                .vertices
                .iter_mut()
                .for_each(|it| *it = [it[0] * unit, sphere::from_web_mercator(it[0], it[1])[1]]);
        }
        check_degrees(outline, edges)?;
        Ok(outline.pack(edges, out)?)
    }
}

/// Refuses a vertex that is off the globe, and moves back one that only rounding took there.
pub(super) fn check_degrees(outline: &mut Outline, edges: Edges) -> Result<(), String> {
    for place in outline.vertices.iter_mut().filter(|_| edges != Edges::Planar) {
        let within = [place[0].clamp(-180.0, 360.0), place[1].clamp(-90.0, 90.0)];
        if (0..2).any(|axis| (place[axis] - within[axis]).abs() > OVERSHOOT) {
            sphere::check(place[0], place[1])
                .map_err(|(axis, why)| format!("it has a vertex at {}, and {why}", place[axis]))?;
        }
        *place = within;
    }
    Ok(())
}
