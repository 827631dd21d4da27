//! Reads a function's input, once, into the lanes.

mod convert;
mod files;
mod rows;
mod scan;
mod source;

pub(crate) use files::FileTable;
pub(crate) use rows::{Rows, id_order};
pub(crate) use scan::{Loaded, Numbering, SCANNED, Scan, THINNED, THINNING, sample_key};
pub(crate) use source::Source;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[decoder::<Scan>()];
