//! The filter for wide rows: each is rounded to a *code* of 7-bit integers, and keeps its *error*,
//! the length that rounding moved it. By the triangle inequality, the length between two rows is
//! that between their codes to within the sum of their errors.
//!
//! Lengths here are in the units of a [`Frame`].

mod frame;
mod lanes;
mod scan;
mod shortlists;

pub(crate) use frame::{Codes, Frame, center_of};
pub(crate) use lanes::{Lanes, MOST_RANKED};
pub(crate) use scan::CodeScan;
pub(crate) use shortlists::{Admission, Joining, Shortlists};

/// With fewer features, filtering in f32 is as fast.
pub(crate) const LEAST_DIMS: usize = 24;
