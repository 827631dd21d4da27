//! The metrics. A *geometric* one is a norm, or an increasing function of one, on *embedded* rows: unit
//! vectors for cosine, points of the unit sphere for haversine, and the features themselves for the
//! rest. Indexes and cells work with *lengths* in that norm; results report *distances*.

pub mod bits;
mod distance;
mod limits;
mod margin;
pub mod sphere;
mod trigonometry;

pub(crate) use distance::squared_distance;
pub use distance::{Metric, normalize};
pub use limits::MAX_MAGNITUDE;
pub(crate) use limits::{UNDERFLOW, rounding};
pub(crate) use margin::Margin;
