//! Geometries: their marks and encodings, and the SQL functions of them.

mod aggregates;
mod binary;
mod columns;
mod crs;
mod distance;
mod encode;
mod functions;
mod geoarrow;
mod marks;
mod placing;
mod text;

pub(crate) use aggregates::aggregate_functions;
pub use columns::{Geometries, Malformed, point_coordinates};
pub use crs::Crs;
pub(crate) use distance::distances;
pub use distance::{are_geometries, usual_metric};
pub use encode::{Kind, WkbWriter};
pub(crate) use functions::scalar_functions;
pub use functions::{as_text, as_wkb, with_geometries_as_text};
pub use marks::{
    REPROJECT, check_same_crs, crs_of, encoding, geoparquet_metadata, has_great_circles,
    is_geometry, is_in_degrees, is_marked, mark_geometry,
};
pub(crate) use marks::{may_have_z, may_hold_points, may_hold_shapes, wkb_like};
pub use placing::Placing;
pub use text::is_wkt;
