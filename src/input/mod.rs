//! Opens a function's inputs while it is planned, and reads them, once, into the lanes.

mod convert;
mod coverage;
mod files;
mod geometry;
mod groups;
mod intake;
mod keys;
mod labels;
mod load;
mod numbering;
mod places;
mod ranges;
mod reading;
mod rows;
mod scan;
mod shape;
mod sorting;
mod source;
mod sparse;
mod standardize;
mod whole;

pub(crate) use convert::numbers;
pub(crate) use coverage::MatchGroups;
pub(crate) use files::{Connector, FileTable, NULL_FOLDER, ParquetScan, is_skipped};
pub(crate) use geometry::coordinates;
pub(crate) use groups::{comparable, group_keys, group_values};
pub(crate) use intake::{Intake, THINNED, THINNING, Totals, UNMATCHED, sample_keys, scanned};
pub(crate) use keys::row_keys;
pub(crate) use load::{Leftovers, Loaded, drain_scanned, load};
pub(crate) use numbering::Numbering;
pub(crate) use places::Places;
pub(crate) use reading::{Reading, Role};
pub(crate) use rows::{Labels, Rows};
pub(crate) use scan::{BLOCK_BYTES, DOCUMENTS, Scan, read_labels_only, read_rows};
pub(crate) use sorting::sorted;
pub(crate) use source::{Source, coerced, in_order};
pub(crate) use standardize::{SCALINGS, Standardize, read_scalings};
pub(crate) use whole::read_whole;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] =
    &[decoder::<Scan>(), decoder::<Standardize>(), decoder::<MatchGroups>()];
