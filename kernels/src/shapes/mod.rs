//! Distances between points, lines and polygons, on a plane or on the globe.
//!
//! A shape is *packed* into one list of numbers: its vertices, cut into short *runs*, under a tree of boxes. Searches
//! compare *squares*: of a distance on the plane, and of a chord of the unit sphere on the globe.

mod bounds;
mod centroid;
mod contains;
mod gap;
mod globe;
mod hull;
mod index;
mod outline;
mod packed;
mod plane;
mod vector;

pub use centroid::Mass;
pub use hull::Corners;
pub use index::{ShapeIndex, ShapeQueries};
pub use outline::{Edges, MAX_VERTICES, Outline, Path, Role};
pub use packed::{Shape, Shapes};
