//! Reads an input, once, into the partitions: as ids, coordinates and payload.

mod categories;
mod convert;
mod coordinates;
mod coverage;
mod dimensions;
mod groups;
mod intake;
mod keys;
mod load;
mod numbering;
mod packing;
mod payload;
mod per_row;
mod reading;
mod row_block;
mod scan;
mod shapes;
mod sorting;
mod source;
mod sparse;
mod standardize;
mod whole;

pub(crate) use categories::{Categories, Encoding, MAX_CATEGORIES};
pub(crate) use coordinates::Coordinates;
pub(crate) use coverage::MatchGroups;
pub(crate) use groups::{comparable, group_keys, group_values};
pub(crate) use intake::{
    Intake, ROWS, THINNED, THINNING, Totals, UNMATCHED, UNUSABLE_ROWS, sample_keys, scanned,
    unusable,
};
pub(crate) use keys::row_keys;
pub(crate) use load::{Loaded, Unmatched, drain_scanned, load};
pub(crate) use numbering::Numbering;
pub(crate) use per_row::{PerRow, ROW_NUMBER};
pub(crate) use reading::{Reading, Role};
pub(crate) use row_block::{Payload, Rows};
pub(crate) use scan::{BLOCK_BYTES, DOCUMENTS, Scan, read_payload_only, read_rows};
pub(crate) use sorting::sorted;
pub(crate) use source::{Source, coerced, in_order};
pub(crate) use standardize::{SCALINGS, Standardize, read_scalings};
pub(crate) use whole::read_whole;

use crate::runtime::{StepKind, steps};

pub(crate) const LOADING: &[StepKind] = steps![Scan, Standardize, MatchGroups];
